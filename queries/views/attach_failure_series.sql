-- attach_failure_rates by the hour in which the attaches began.
WITH counts AS (
  SELECT date_bin(INTERVAL '1 hour', started_at) AS time, cluster::TEXT AS cluster, zone::TEXT AS zone, instance_type::TEXT AS instance_type,
    count(*) AS episodes,
    count(*) FILTER (WHERE failures > 0) AS failed,
    count(*) FILTER (WHERE stuck) AS stuck,
    count(*) FILTER (WHERE state IN ('succeeded', 'recovered')) AS attached
  FROM step_rated_episodes e WHERE operation = 'attach'
  GROUP BY 1, e.cluster, e.zone, e.instance_type
), judged AS (
  SELECT counts.*, $rate_denominator AS denominator
  FROM counts
  LEFT JOIN stored_sources s ON s.cluster = counts.cluster AND s.source = 'volumeattachments'
)
SELECT time, cluster, zone, instance_type, episodes, failed, stuck,
  failed / denominator AS rate, rate_low(failed, denominator) AS rate_low, rate_high(failed, denominator) AS rate_high
FROM judged
