SELECT time, cluster, source, operation, outcome, occurrences, backoff_seconds, pod, volume, node, cause, message
FROM $observations
WHERE pod = '$subject' OR volume = '$subject' OR episode IN (SELECT id FROM $episodes WHERE pod = '$subject' OR claim = '$subject')
ORDER BY time, source, message;
