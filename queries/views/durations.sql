-- Seconds to attach and to mount, over the episodes whose start and success were both seen.
SELECT cluster, operation, driver, zone, instance_type,
  count(*) AS episodes,
  percentile_cont(duration_seconds, 0.5) AS p50,
  percentile_cont(duration_seconds, 0.9) AS p90,
  percentile_cont(duration_seconds, 0.99) AS p99,
  max(duration_seconds) AS longest
FROM step_episodes
WHERE in_rates AND duration_seconds IS NOT NULL AND operation IN ('attach', 'mount') AND started_at >= $views_from
GROUP BY cluster, operation, driver, zone, instance_type
