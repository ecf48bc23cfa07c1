-- The causes of failures, most common first.
SELECT cause, count(*) AS episodes, count(*) FILTER (WHERE state = 'failing') AS failing_now, sum(failures) AS tries,
  count(DISTINCT cluster) AS clusters, max(last_seen_at) AS last_seen_at
FROM episodes
WHERE failures > 0
GROUP BY cause
ORDER BY episodes DESC, cause
