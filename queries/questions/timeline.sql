-- Everything said about one pod or volume, in order.
-- parameters: name
-- look-up:
SELECT time, cluster, source, operation, outcome, occurrences, backoff_seconds, pod, volume, node, cause, message
FROM (
  -- Not OR, with which no Bloom filter would be used.
  SELECT * FROM observations WHERE pod = $name
  UNION ALL
  SELECT * FROM observations WHERE volume = $name AND (pod IS DISTINCT FROM $name)
  UNION ALL
  SELECT o.*
  FROM (SELECT id FROM episodes WHERE pod = $name UNION SELECT id FROM episodes WHERE claim = $name) e
  JOIN observations o ON o.episode = e.id
  WHERE (o.pod IS DISTINCT FROM $name) AND (o.volume IS DISTINCT FROM $name)
)
ORDER BY time, source, message
