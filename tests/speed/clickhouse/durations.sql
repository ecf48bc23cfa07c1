SELECT cluster, operation, driver, zone, instance_type, episodes, p[1] AS p50, p[2] AS p90, p[3] AS p99, longest
FROM (
  SELECT cluster, operation, driver, zone, instance_type, count(*) AS episodes,
    quantilesExactInclusive(0.5, 0.9, 0.99)(assumeNotNull(duration_seconds)) AS p, max(duration_seconds) AS longest
  FROM $episodes
  WHERE in_rates AND duration_seconds IS NOT NULL AND operation IN ('attach', 'mount')
  GROUP BY cluster, operation, driver, zone, instance_type
);
