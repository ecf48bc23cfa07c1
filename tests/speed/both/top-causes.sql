SELECT e.cause AS cause, count(*) AS episodes, count(*) FILTER (WHERE state = 'failing') AS failing_now, sum(failures) AS tries,
  count(DISTINCT cluster) AS clusters, max(e.last_seen_at) AS last_seen_at
FROM $episodes AS e
WHERE failures > 0
GROUP BY e.cause
ORDER BY episodes DESC, cause;
