-- Failed episodes by cause and start, in at most about a hundred steps.
WITH failed AS (
  SELECT to_unixtime(started_at) AS second, cause FROM episodes WHERE failures > 0 AND cluster = $cluster AND started_at >= $views_from
), scale AS (
  SELECT coalesce(min(step), 604800) AS step
  FROM (VALUES (60), (300), (900), (3600), (21600), (86400)) AS steps(step)
  CROSS JOIN (SELECT to_unixtime($as_of) - min(second) AS span FROM failed)
  WHERE span <= 100 * step
)
SELECT to_timestamp_seconds(second / step * step) AS time, step AS step_seconds, cause, count(*) AS episodes
FROM failed CROSS JOIN scale
GROUP BY 1, 2, 3 ORDER BY 1, 3
