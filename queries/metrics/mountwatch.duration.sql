-- Time to attach or mount, over the episodes that began in the last hour and succeeded. Those in trouble count with their time so far.
-- unit: s
SELECT cluster AS "k8s.cluster.name", operation AS "mountwatch.operation", quantile AS "mountwatch.quantile",
  CASE quantile WHEN '0.5' THEN p50 WHEN '0.9' THEN p90 ELSE p99 END AS value
FROM (
  SELECT cluster, operation, percentile_cont(seconds, 0.5) AS p50, percentile_cont(seconds, 0.9) AS p90, percentile_cont(seconds, 0.99) AS p99
  FROM (
    SELECT cluster::TEXT AS cluster, operation::TEXT AS operation, duration_seconds AS seconds
    FROM step_rated_episodes WHERE duration_seconds IS NOT NULL AND operation IN ('attach', 'mount')
    UNION ALL SELECT cluster, operation, seconds FROM step_unfinished
  )
  GROUP BY cluster, operation
) CROSS JOIN (VALUES ('0.5'), ('0.9'), ('0.99')) AS quantiles(quantile)
