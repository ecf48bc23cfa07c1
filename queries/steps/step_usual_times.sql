-- The time beyond which an operation is slow in each cluster. The usual time is the best day's lower quartile,
-- which a slow version or zone cannot raise by spreading.
-- materialized:
WITH counted AS (
  SELECT cluster::TEXT AS cluster, operation::TEXT AS operation, driver::TEXT AS driver,
    to_unixtime(started_at) / 86400 AS day, ceil(duration_seconds) AS seconds, count(*) AS episodes
  FROM stored_episodes_for_grouping e
  WHERE in_rates AND duration_seconds IS NOT NULL AND driver IS NOT NULL AND $in_upgrade_window
  GROUP BY e.cluster, e.operation, e.driver, 4, 5
), periods AS (
  -- A small cluster has enough episodes only in all its days together.
  SELECT * EXCLUDE (day), CASE WHEN is_daily THEN day END AS period FROM (VALUES (true), (false)) AS lengths(is_daily) CROSS JOIN counted
), ranked AS (
  SELECT *,
    running_sum(episodes) OVER (PARTITION BY cluster, operation, driver, period ORDER BY seconds) AS as_fast,
    sum(episodes) OVER (PARTITION BY cluster, operation, driver, period) AS total
  FROM periods
)
SELECT cluster AS in_cluster, operation AS of_operation, driver AS of_driver,
  greatest($slow_factor * min(seconds), min(seconds) + $slow_margin) AS slow_after
FROM ranked WHERE total >= 20 AND 4 * as_fast >= total
GROUP BY 1, 2, 3
