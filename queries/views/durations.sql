-- Seconds to attach and to mount, over the episodes whose start and success were both seen.
SELECT cluster::TEXT AS cluster, operation::TEXT AS operation, driver::TEXT AS driver, zone::TEXT AS zone,
  instance_type::TEXT AS instance_type,
  count(*) AS episodes,
  percentile_cont(duration_seconds, 0.5) AS p50,
  percentile_cont(duration_seconds, 0.9) AS p90,
  percentile_cont(duration_seconds, 0.99) AS p99,
  max(duration_seconds) AS longest
FROM step_rated_episodes e
WHERE duration_seconds IS NOT NULL AND operation IN ('attach', 'mount')
GROUP BY e.cluster, e.operation, e.driver, e.zone, e.instance_type
