SELECT date_trunc('hour', started_at) AS time, cluster, zone, instance_type, count(*) AS episodes,
  count(*) FILTER (WHERE failures > 0) AS failed, count(*) FILTER (WHERE e.stuck) AS stuck, failed / episodes AS rate
FROM $episodes AS e
WHERE operation = 'attach' AND in_rates
GROUP BY ALL;
