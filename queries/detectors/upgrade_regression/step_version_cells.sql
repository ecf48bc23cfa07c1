-- Trials per version in each block of cluster, zone, VM size, time, operation and driver, beside those
-- of all older versions in the same block. An outage or a drain hits both sides of a block alike.
-- materialized:
-- needs: step_rollout_trials
SELECT *,
  sum(total) OVER older_first - total AS old_total,
  sum(failed) OVER older_first - failed AS old_failed
FROM (
  SELECT component, version_of, version, position, operation, driver, cluster, block, wide_block,
    count(*) AS total, count(*) FILTER (WHERE failed) AS failed, count(*) FILTER (WHERE stuck) AS stuck
  FROM step_version_trials
  GROUP BY component, version_of, version, position, operation, driver, cluster, block, wide_block
)
WINDOW older_first AS (PARTITION BY component, operation, driver, block ORDER BY position)
