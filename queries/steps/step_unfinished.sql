-- The attaches and mounts that failed or got stuck and have not succeeded, with the least that each would have taken.
SELECT cluster::TEXT AS cluster, operation::TEXT AS operation, driver::TEXT AS driver, zone::TEXT AS zone,
  instance_type::TEXT AS instance_type, $elapsed_seconds AS seconds
FROM step_rated_episodes
WHERE operation IN ('attach', 'mount') AND state NOT IN ('succeeded', 'recovered') AND (stuck OR failures > 0)
