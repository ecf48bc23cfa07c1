-- The stretches of each cluster's time that versions are compared in. Each version takes the latest in which it ran,
-- those with another version first, until they hold upgrade_trials. Outcomes play no part, so no test is biased.
-- materialized:
-- needs: step_version_order
WITH counted AS (
  SELECT cluster, to_unixtime(started_at) / CAST(greatest($upgrade_block, 1) AS BIGINT) / 2 AS wide_stretch,
    kubelet_version, kernel_version, os_image, node_image, runtime_version, driver, driver_version, count(*) AS trials
  FROM step_trials WHERE started_at >= $upgrades_from
  GROUP BY 1, 2, 3, 4, 5, 6, 7, 8, 9
), versions AS (
  SELECT DISTINCT cluster, wide_stretch, trials, component, CASE component WHEN 'driver_version' THEN driver ELSE '' END AS version_of,
    $version_of_component AS version
  FROM (SELECT * EXCLUDE (trials), sum(trials) OVER (PARTITION BY cluster, wide_stretch) AS trials FROM counted)
  CROSS JOIN (SELECT DISTINCT component FROM step_version_order) AS components
), mixed AS (
  SELECT *, count(*) OVER (PARTITION BY cluster, wide_stretch, component, version_of) > 1 AS is_mixed
  FROM versions WHERE version IS NOT NULL
)
SELECT DISTINCT cluster, wide_stretch FROM (
  SELECT cluster, wide_stretch,
    sum(trials) OVER (PARTITION BY component, version_of, version ORDER BY is_mixed DESC, wide_stretch DESC, cluster) - trials AS taken
  FROM mixed
)
WHERE taken < $upgrade_trials
