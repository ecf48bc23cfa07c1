-- The share of attaches that had a failure, per zone and VM size, with its 95% interval.
-- Input that shows failures only has no denominator, and so no rate.
WITH counts AS (
  SELECT cluster::TEXT AS cluster, zone::TEXT AS zone, instance_type::TEXT AS instance_type,
    count(*) AS episodes,
    count(DISTINCT node) AS nodes,
    count(*) FILTER (WHERE failures > 0) AS failed,
    count(*) FILTER (WHERE stuck) AS stuck,
    count(*) FILTER (WHERE state IN ('succeeded', 'recovered')) AS attached
  FROM step_rated_episodes e WHERE operation = 'attach'
  GROUP BY e.cluster, e.zone, e.instance_type
), judged AS (
  SELECT counts.*, $rate_denominator AS denominator
  FROM counts
  LEFT JOIN stored_sources s ON s.cluster = counts.cluster AND s.source = 'volumeattachments'
)
SELECT cluster, zone, instance_type, episodes, nodes, failed, stuck,
  failed / denominator AS rate, rate_low(failed, denominator) AS rate_low, rate_high(failed, denominator) AS rate_high
FROM judged
