SELECT cluster, operation, driver, zone, instance_type, episodes, p[1] AS p50, p[2] AS p90, p[3] AS p99, longest
FROM (
  SELECT cluster, operation, driver, zone, instance_type, count(*) AS episodes,
    quantile_cont(seconds, [0.5, 0.9, 0.99]) AS p, max(seconds) AS longest
  FROM (
    SELECT cluster, operation, driver, zone, instance_type,
      coalesce(duration_seconds, (CASE WHEN state IN ('failing', 'pending') THEN greatest($watermark, epoch_us(last_seen_at))
        ELSE epoch_us(coalesce(ended_at, last_seen_at)) END - epoch_us(started_at)) / 1e6) AS seconds
    FROM $episodes
    WHERE in_rates AND operation IN ('attach', 'mount')
      AND (duration_seconds IS NOT NULL OR (state NOT IN ('succeeded', 'recovered') AND (stuck OR failures > 0)))
  )
  GROUP BY cluster, operation, driver, zone, instance_type
);
