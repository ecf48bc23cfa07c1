-- A new version on which episodes fail, hang or slow down more than on older ones.
-- survey:
-- needs: step_version_order step_regressions
SELECT
  concat_ws('|', s.names, r.basis) AS id,
  'upgrade_regression' AS kind,
  CASE WHEN r.basis = 'side by side' AND r.nodes >= $page_nodes AND r.workloads >= $page_workloads THEN 'critical' ELSE 'warning' END AS severity,
  r.cause,
  concat(
    CASE r.basis WHEN 'side by side' THEN 'regression on ' ELSE 'failures rose after the change to ' END, s.names,
    ', only with ' || array_to_string(map_values(s.only), ' + '), ': ',
    CAST(coalesce(s.only_bad, s.bad) AS BIGINT), ' of ', CAST(coalesce(s.only_total, s.total) AS BIGINT), ' sampled ',
    CASE r.operation WHEN 'attach' THEN 'attaches' ELSE 'mounts' END,
    CASE r.measure WHEN 'stuck' THEN ' got stuck' WHEN 'slow' THEN ' were slow' WHEN 'failed' THEN ' failed' ELSE ' failed with one error' END,
    ', against ', s.old_bad, ' of ', s.old_total, ' on older versions; ', v.nodes, ' nodes have it, ', v.nodes_to_come, ' are still to come'
  ) AS summary,
  named_struct('kubelet_version', s.kubelet_version, 'kernel_version', s.kernel_version, 'os_image', s.os_image, 'node_image', s.node_image,
    'runtime_version', s.runtime_version, 'driver_version', s.driver_version, 'driver', s.driver, 'instance_type', s.instance_type) AS slice,
  r.started_at, r.last_seen_at, r.bad AS episodes, r.nodes, r.workloads, r.clusters, r.example AS evidence,
  nullif(concat_ws('; ',
    CASE WHEN s.components > 1 THEN 'these changed together, and the data cannot say which is at fault' END,
    CASE WHEN r.basis <> 'side by side' THEN 'old and new hardly ran side by side, so something else may have changed at the same time' END
  ), '') AS note,
  'Pause the rollout, then compare one node on the new version with one on the old.' AS next_step,
  concat(
    'SELECT ', r.component, ', {slice} AS in_slice, count(*) AS episodes, count(*) FILTER (WHERE failures > 0) AS failed, ',
    'count(*) FILTER (WHERE stuck) AS stuck, median(duration_seconds) AS median_seconds FROM episodes WHERE in_rates AND operation = ''',
    r.operation, ''' GROUP BY 1, 2 ORDER BY 1, 2'
  ) AS evidence_sql
FROM step_regression_slices s
JOIN step_regressions r ON r.suspect = s.leader
JOIN step_version_order v ON v.component = r.component AND v.driver = r.version_of AND v.version = r.version
