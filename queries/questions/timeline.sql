-- Everything said about one pod, claim or volume, in order.
-- parameters: name
-- look-up:
WITH said AS (
  -- The namespace comes first, because it is the quickest filter to read.
  SELECT * FROM observations WHERE $name !~ '^[a-z0-9-]+/' OR namespace = split_part($name, '/', 1)
), own AS (
  SELECT * FROM episodes WHERE $name !~ '^[a-z0-9-]+/' OR namespace = split_part($name, '/', 1)
)
SELECT time, cluster, source, operation, outcome, occurrences, backoff_seconds, namespace, pod, volume, node, cause, message
FROM (
  -- Not OR, with which no Bloom filter would be used.
  SELECT * FROM said WHERE pod = regexp_replace($name, '^[a-z0-9-]+/', '')
  UNION ALL
  SELECT * FROM said WHERE volume = regexp_replace($name, '^[a-z0-9-]+/', '') AND (pod IS DISTINCT FROM volume)
  UNION ALL
  SELECT o.*
  FROM (
    SELECT DISTINCT id, name
    FROM (
      SELECT id, pod AS name FROM own WHERE pod = regexp_replace($name, '^[a-z0-9-]+/', '')
      UNION ALL
      SELECT id, claim FROM own WHERE claim = regexp_replace($name, '^[a-z0-9-]+/', '')
    )
  ) e
  -- Against e.name, the volume is read only for the rows that join.
  JOIN said o ON o.episode = e.id AND (o.volume IS DISTINCT FROM e.name)
  WHERE o.pod IS DISTINCT FROM regexp_replace($name, '^[a-z0-9-]+/', '')
)
ORDER BY cluster, namespace, time, source, message
