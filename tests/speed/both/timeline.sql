SELECT time, cluster, source, operation, outcome, occurrences, backoff_seconds, pod, volume, node, cause, message
FROM (
  SELECT * FROM $observations WHERE pod = '$subject'
  UNION ALL
  SELECT * FROM $observations WHERE volume = '$subject' AND coalesce(pod, '') <> '$subject'
  UNION ALL
  SELECT * FROM $observations
  WHERE episode IN (SELECT id FROM $episodes WHERE pod = '$subject' UNION ALL SELECT id FROM $episodes WHERE claim = '$subject')
    AND coalesce(pod, '') <> '$subject' AND coalesce(volume, '') <> '$subject'
)
ORDER BY time, source, message;
