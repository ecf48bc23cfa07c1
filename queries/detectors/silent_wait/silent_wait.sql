-- Mounts, attaches and detaches that hang with no error, and attachments that are left on nodes that are gone.
-- needs: step_silent_waits
WITH waits AS (
  SELECT fault, cluster, operation, stranded_as, driver,
    count(*) AS episodes, max(seconds) AS longest,
    count(DISTINCT who) FILTER (WHERE pod IS NOT NULL) AS pods,
    count(DISTINCT concat(namespace, '/') || workload) AS workloads,
    count(DISTINCT node) AS nodes,
    array_sort(array_agg(DISTINCT who)) AS who,
    bool_or(e.heard IS NULL AND operation = 'mount' AND NOT is_outage) AS may_be_pulling, $in_same_fault AS in_same_fault,
    min(started_at) AS started_at, max(watermark(cluster)) AS last_seen_at,
    first_value(id ORDER BY lacks_note, seconds DESC, id) AS typical,
    array_agg($involved_episode) AS involved_episodes
  FROM step_silent_waits LEFT JOIN (SELECT DISTINCT cluster AS heard FROM stored_sources WHERE source = 'events') e ON e.heard = cluster
  GROUP BY fault, cluster, operation, stranded_as, driver
  HAVING max(seconds) >= $storm_after OR bool_or(is_outage)
)
SELECT
  concat_ws('|', w.fault, w.operation, w.stranded_as, w.driver) AS id,
  'silent_wait' AS kind,
  CASE WHEN w.stranded_as = 'absent' THEN 'info' WHEN b.is_broad AND NOT w.may_be_pulling THEN 'critical' ELSE 'warning' END AS severity,
  concat(
    CASE
      WHEN w.stranded_as = 'deleted' THEN 'volume is left attached to a deleted node'
      WHEN w.stranded_as = 'absent' THEN 'volume is attached to a node that the input lacks'
      WHEN w.may_be_pulling THEN 'pod waits with no error, for its volume or for something later'
      ELSE w.operation || ' hangs with no error'
    END, ': ',
    array_to_string(w.who[1:3], ', '), CASE WHEN cardinality(w.who) > 3 THEN concat(' and ', cardinality(w.who) - 3, ' more') END,
    CASE WHEN w.stranded_as IS DISTINCT FROM 'absent' THEN ' for ' || spoken(w.longest) END,
    CASE WHEN w.nodes > 1 THEN concat(' (', w.episodes, ' volumes on ', w.nodes, ' nodes)') ELSE ' (on ' || t.node || ')' END
  ) AS summary,
  named_struct('cluster', w.cluster, 'operation', w.operation, 'driver', w.driver, 'holder_state', w.stranded_as) AS slice,
  w.started_at, w.last_seen_at, 'ongoing' AS trend, w.episodes, w.pods, w.workloads, w.nodes, make_array(w.cluster) AS clusters, w.involved_episodes, t.note,
  named_struct('cluster', t.cluster) AS example,
  coalesce(t.next_step, CASE
    WHEN w.may_be_pulling THEN 'Without events, a slow image pull or a failing network plugin looks the same. Read them with kubectl describe pod.'
    WHEN w.operation = 'mount' THEN 'If the driver attaches its volumes, see with kubectl get volumeattachment that this one is attached. Then, on the pod''s node, read journalctl -u kubelet, dmesg and the log of the driver''s node plugin.'
    ELSE 'Nothing has answered. See with kubectl get volumeattachment whether one was made: if so, check the driver''s controller and its attacher, and if not, the controller manager.'
  END) AS next_step,
  'SELECT cluster, namespace, pod, volume, node, started_at, elapsed_seconds, note FROM episodes WHERE {slice} AND state = ''pending'''
    || w.in_same_fault AS evidence_sql
FROM waits w JOIN step_failures t ON t.id = w.typical
JOIN step_breadths b ON b.fault = w.fault
