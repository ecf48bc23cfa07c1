SELECT cluster, zone, instance_type, count(*) AS episodes, count(DISTINCT node) AS nodes,
  count(*) FILTER (WHERE failures > 0) AS failed, count(*) FILTER (WHERE e.stuck) AS stuck, failed / episodes AS rate
FROM $episodes AS e
WHERE operation = 'attach' AND in_rates
GROUP BY cluster, zone, instance_type;
