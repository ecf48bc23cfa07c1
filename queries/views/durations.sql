-- Seconds to attach and to mount. One that has not succeeded counts with its time so far, or a broken place would look fast.
-- The percentiles are interpolated from one sorted list, because percentile_cont gathers the values again for each.
WITH parts AS (
  SELECT cluster::TEXT AS cluster, operation::TEXT AS operation, driver::TEXT AS driver, zone::TEXT AS zone,
    instance_type::TEXT AS instance_type, count(*) AS episodes, 0 AS unfinished, array_agg(duration_seconds) AS seconds
  FROM step_rated_episodes e
  WHERE duration_seconds IS NOT NULL AND operation IN ('attach', 'mount')
  GROUP BY e.cluster, e.operation, e.driver, e.zone, e.instance_type
  UNION ALL
  SELECT cluster, operation, driver, zone, instance_type, count(*), count(*) AS unfinished, array_agg(seconds)
  FROM step_unfinished
  GROUP BY cluster, operation, driver, zone, instance_type
), sorted AS (
  SELECT cluster, operation, driver, zone, instance_type, sum(episodes) AS episodes, sum(unfinished) AS unfinished,
    array_sort(flatten(array_agg(seconds))) AS seconds
  FROM parts
  GROUP BY cluster, operation, driver, zone, instance_type
), ranked AS (
  SELECT *, 1 + 0.5 * (episodes - 1) AS r50, 1 + 0.9 * (episodes - 1) AS r90, 1 + 0.99 * (episodes - 1) AS r99
  FROM sorted
)
SELECT cluster, operation, driver, zone, instance_type, episodes,
  round(seconds[r50::BIGINT] + r50 % 1 * (seconds[ceil(r50)::BIGINT] - seconds[r50::BIGINT]), 6) AS p50,
  round(seconds[r90::BIGINT] + r90 % 1 * (seconds[ceil(r90)::BIGINT] - seconds[r90::BIGINT]), 6) AS p90,
  round(seconds[r99::BIGINT] + r99 % 1 * (seconds[ceil(r99)::BIGINT] - seconds[r99::BIGINT]), 6) AS p99,
  seconds[episodes] AS longest, unfinished
FROM ranked
