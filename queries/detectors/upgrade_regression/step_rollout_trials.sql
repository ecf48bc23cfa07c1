-- The trials that versions are compared on. Those of one node or workload are not independent, so only
-- a few of each are kept per stretch of time. The id, a hash, chooses them: never the outcome.
-- materialized:
-- needs: step_version_order
WITH recent AS (
  SELECT t.* FROM step_rollout_hours h RIGHT SEMI JOIN (
    SELECT *, to_unixtime(started_at) / CAST(greatest($upgrade_block, 1) AS BIGINT) AS stretch FROM step_trials WHERE started_at >= $upgrades_from
  ) t ON t.cluster = h.cluster AND t.stretch / 2 = h.wide_stretch
), usual AS (
  -- The best day's median, which a slow version cannot raise by taking over the fleet.
  SELECT operation, driver, min(typical) AS typical
  FROM (
    SELECT operation, driver, median(duration_seconds) AS typical FROM recent
    GROUP BY operation, driver, date_trunc('day', started_at), kubelet_version, kernel_version, driver_version
    HAVING count(duration_seconds) >= 20
  )
  GROUP BY operation, driver
), by_node AS (
  SELECT * FROM recent QUALIFY row_number() OVER (PARTITION BY cluster, node, operation, stretch ORDER BY id) <= 3
), thinned AS (
  SELECT * FROM by_node QUALIFY row_number() OVER (PARTITION BY cluster, namespace, workload, operation, stretch ORDER BY id) <= 5
)
SELECT
  t.id, t.cluster, t.operation, t.node, t.started_at, t.stuck, t.failed, t.cause, t.signature, t.evidence, t.zone, t.instance_type,
  concat(t.namespace, '/', t.workload) AS workload,
  coalesce(t.driver, '') AS driver,
  t.stuck OR coalesce(t.duration_seconds > greatest($slow_factor * usual.typical, usual.typical + $slow_margin), false) AS slow,
  concat_ws('|', t.cluster, t.zone, t.instance_type, t.stretch) AS block,
  concat_ws('|', t.cluster, t.zone, t.stretch / 2) AS wide_block,
  t.kubelet_version, t.kernel_version, t.os_image, t.node_image, t.runtime_version, t.driver_version
FROM thinned t
LEFT JOIN usual ON usual.operation = t.operation AND usual.driver = t.driver
