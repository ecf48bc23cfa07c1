-- Each trial once for every component that has several versions, with the place of its version among them.
SELECT t.*, v.position
FROM (
  SELECT *,
    $version_of_component AS version,
    CASE component WHEN 'driver_version' THEN driver ELSE '' END AS version_of
  FROM step_rollout_trials
  CROSS JOIN (SELECT DISTINCT component FROM step_version_order) AS components
) t
JOIN step_version_order v ON v.component = t.component AND v.driver = t.version_of AND v.version = t.version
