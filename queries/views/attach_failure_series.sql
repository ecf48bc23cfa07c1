-- attach_failure_rates by the hour in which the attaches began.
SELECT h.time, h.cluster, h.zone, h.instance_type, h.episodes, h.failed, h.stuck,
  CASE WHEN r.is_rated THEN h.failed / CAST(h.episodes AS DOUBLE) END AS rate,
  CASE WHEN r.is_rated THEN rate_low(h.failed, h.episodes) END AS rate_low,
  CASE WHEN r.is_rated THEN rate_high(h.failed, h.episodes) END AS rate_high
FROM (
  SELECT date_bin(INTERVAL '1 hour', started_at) AS time, cluster, zone, instance_type,
    count(*) AS episodes, count(*) FILTER (WHERE failures > 0) AS failed, count(*) FILTER (WHERE stuck) AS stuck
  FROM step_rated_attaches
  GROUP BY 1, 2, 3, 4
) h
JOIN (SELECT cluster, count(rate) > 0 AS is_rated FROM attach_failure_rates GROUP BY cluster) r ON r.cluster = h.cluster
