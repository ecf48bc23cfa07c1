-- Which nodes hold a volume or claim, and which wait for it.
-- parameters: name
SELECT cluster, volume, node, namespace, pod, started_at AS since,
  CASE WHEN operation = 'detach' THEN 'detaching' WHEN state IN ('succeeded', 'recovered') THEN 'holds it' ELSE 'waits for it' END AS relation,
  CASE WHEN ended_at IS NULL THEN note END AS note, next_step
FROM (
  -- Not OR, with which no Bloom filter would be used.
  SELECT * FROM (SELECT * FROM episodes WHERE volume = $name UNION ALL SELECT * FROM episodes WHERE claim = $name)
  WHERE operation IN ('attach', 'detach')
  QUALIFY row_number() OVER (PARTITION BY cluster, volume, node ORDER BY started_at DESC, operation DESC, in_rates DESC) = 1
)
WHERE state <> 'abandoned' AND NOT (operation = 'detach' AND ended_at IS NOT NULL)
ORDER BY since
