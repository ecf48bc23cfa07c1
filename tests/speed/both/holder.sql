SELECT cluster, volume, node, namespace, pod, started_at AS since,
  CASE WHEN operation = 'detach' THEN 'detaching' WHEN state IN ('succeeded', 'recovered') THEN 'holds it' ELSE 'waits for it' END AS relation
FROM (
  SELECT cluster, volume, node, namespace, pod, started_at, ended_at, operation, state, in_rates
  FROM (SELECT * FROM $episodes WHERE volume = '$subject' UNION ALL SELECT * FROM $episodes WHERE claim = '$subject')
  WHERE operation IN ('attach', 'detach')
  QUALIFY row_number() OVER (PARTITION BY cluster, volume, node ORDER BY started_at DESC, operation DESC, in_rates DESC) = 1
)
WHERE state <> 'abandoned' AND NOT (operation = 'detach' AND ended_at IS NOT NULL)
ORDER BY since;
