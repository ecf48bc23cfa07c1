-- The attaches that rates are made of.
SELECT cluster, zone, instance_type, node, started_at, failures, stuck, state
FROM step_episodes
WHERE operation = 'attach' AND in_rates AND started_at >= $views_from
