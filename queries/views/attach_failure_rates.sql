-- The share of attaches that had a failure, per zone and VM size, with its 95% interval.
-- Input that shows failures only has no denominator, and so no rate.
WITH counts AS (
  SELECT cluster, zone, instance_type,
    count(*) AS episodes,
    count(DISTINCT node) AS nodes,
    count(*) FILTER (WHERE failures > 0) AS failed,
    count(*) FILTER (WHERE stuck) AS stuck,
    count(*) FILTER (WHERE state IN ('succeeded', 'recovered')) AS attached
  FROM step_rated_attaches
  GROUP BY cluster, zone, instance_type
), judged AS (
  SELECT counts.*,
    CASE WHEN sum(attached) OVER (PARTITION BY counts.cluster) > 0 OR source IS NOT NULL THEN CAST(episodes AS DOUBLE) END AS denominator
  FROM counts
  LEFT JOIN stored_sources s ON s.cluster = counts.cluster AND s.source = 'volumeattachments'
)
SELECT cluster, zone, instance_type, episodes, nodes, failed, stuck,
  failed / denominator AS rate, rate_low(failed, denominator) AS rate_low, rate_high(failed, denominator) AS rate_high
FROM judged
