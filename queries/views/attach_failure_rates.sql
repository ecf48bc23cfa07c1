-- The share of attaches that had a failure, per zone and VM size, with its 95% interval.
-- Input that shows failures only has no denominator, and so no rate.
WITH by_node AS (
  -- Grouping twice takes less memory than count(DISTINCT node).
  SELECT cluster, zone, instance_type, node,
    count(*) AS episodes,
    count(*) FILTER (WHERE failures > 0) AS failed,
    count(*) FILTER (WHERE stuck) AS stuck,
    count(*) FILTER (WHERE state IN ('succeeded', 'recovered')) AS attached
  FROM step_rated_episodes WHERE operation = 'attach'
  GROUP BY cluster, zone, instance_type, node
), counts AS (
  SELECT cluster::TEXT AS cluster, zone::TEXT AS zone, instance_type::TEXT AS instance_type,
    sum(episodes) AS episodes, count(node) AS nodes, sum(failed) AS failed, sum(stuck) AS stuck,
    sum(attached) AS attached
  FROM by_node n
  GROUP BY n.cluster, n.zone, n.instance_type
), judged AS (
  SELECT counts.*, $rate_denominator AS denominator
  FROM counts
  LEFT JOIN stored_sources s ON s.cluster = counts.cluster AND s.source = 'volumeattachments'
)
SELECT cluster, zone, instance_type, episodes, nodes, failed, stuck,
  failed / denominator AS rate, rate_low(failed, denominator) AS rate_low, rate_high(failed, denominator) AS rate_high
FROM judged
