-- Everything said about one pod or volume, in order.
-- parameters: name
SELECT time, cluster, source, operation, outcome, occurrences, backoff_seconds, pod, volume, node, cause, message
FROM observations
WHERE pod = $name OR volume = $name OR episode IN (SELECT id FROM episodes WHERE pod = $name OR claim = $name)
ORDER BY time, source, message
