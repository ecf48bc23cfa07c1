-- The smallest slice of the fleet in which an excess of failures concentrates.
-- survey:
-- needs: step_trials step_hotspots
WITH ranked AS (
  SELECT *,
    first_value(candidate) OVER (PARTITION BY id ORDER BY strength DESC, most_age DESC, measure DESC, candidate) AS best_for_trial,
    count(*) OVER (PARTITION BY candidate, cause) AS with_cause
  FROM step_hotspots
), spread AS (
  SELECT candidate,
    count(DISTINCT concat(cluster, '/', node)) AS nodes,
    count(DISTINCT concat(namespace, '/', workload)) AS workloads,
    count(DISTINCT concat(cluster, '/', namespace, '/', pod)) AS pods,
    count(*) FILTER (WHERE stuck) AS stuck,
    array_sort(array_agg(DISTINCT cluster)) AS clusters,
    min(started_at) AS started_at, max(started_at) AS last_seen_at,
    bool_or(state IN ('failing', 'pending') OR started_at >= watermark(cluster) - INTERVAL '1 hour') AS is_ongoing,
    first_value(id ORDER BY with_cause DESC, started_at DESC, id) AS typical
  FROM ranked
  GROUP BY candidate
  -- Another slice, or this one over another time, explains most of these failures better.
  HAVING count(*) FILTER (WHERE best_for_trial = candidate) > count(*) / 2.0
)
SELECT
  concat(operation, to_json(slice)) AS id,
  'hotspot' AS kind,
  CASE
    WHEN NOT is_ongoing THEN 'info'
    WHEN strength >= $hotspot_page_evidence AND nodes >= $page_nodes AND workloads >= $page_workloads AND s.stuck >= $page_nodes THEN 'critical'
    ELSE 'warning'
  END AS severity,
  cause,
  concat(
    CAST(bad AS BIGINT), ' of ', CAST(total AS BIGINT), CASE operation WHEN 'attach' THEN ' attaches' ELSE ' mounts' END,
    ' on ', array_to_string(map_values(slice), ' + '), CASE measure WHEN 'stuck' THEN ' got stuck' ELSE ' failed' END,
    CASE most_age WHEN 1 THEN ' in the last hour' WHEN 2 THEN ' in the last 6 hours' END,
    ', against ', CAST(other_bad AS BIGINT), ' of ', CAST(other_total AS BIGINT), ' elsewhere (', nodes, CASE nodes WHEN 1 THEN ' node, ' ELSE ' nodes, ' END,
    workloads, CASE workloads WHEN 1 THEN ' workload)' ELSE ' workloads)' END
  ) AS summary,
  slice, s.started_at, s.last_seen_at, CASE WHEN is_ongoing THEN 'ongoing' ELSE 'over' END AS trend,
  CAST(bad AS BIGINT) AS episodes, pods, workloads, nodes, clusters, evidence,
  named_struct('namespace', namespace, 'pod', pod, 'node', node, 'driver', driver) AS example,
  concat(
    'SELECT coalesce({slice}, false) AS in_slice, count(*) AS episodes, count(*) FILTER (WHERE failures > 0) AS failed, ',
    'count(*) FILTER (WHERE stuck) AS stuck FROM episodes WHERE in_rates AND operation = ''', operation,
    ''' AND started_at <= watermark(cluster) - INTERVAL ''5 minutes''',
    CASE most_age WHEN 1 THEN ' AND started_at >= watermark(cluster) - INTERVAL ''1 hour''' WHEN 2 THEN ' AND started_at >= watermark(cluster) - INTERVAL ''6 hours''' END,
    ' GROUP BY 1 ORDER BY 1 DESC'
  ) AS evidence_sql
FROM spread s JOIN step_hotspots h ON h.candidate = s.candidate AND h.id = s.typical
WHERE pods >= 3
