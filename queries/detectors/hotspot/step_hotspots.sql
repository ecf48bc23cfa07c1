-- The bad trials of each slice that fails far more than the rest, in the last hour, six hours or all the time judged.
-- materialized:
-- needs: step_hotspot_leaves
WITH found AS (
  SELECT operation, most_age, measure,
    unnest(localize(
      named_struct('cluster', cluster, 'zone', zone, 'instance_type', instance_type, 'driver', driver, 'storage_class', storage_class,
        'size_band', size_band, 'node_pool', node_pool, 'namespace', namespace, 'workload', workload, 'node', node),
      CASE measure WHEN 'stuck' THEN stuck ELSE failed END, total, 0, 0
    )) AS hot
  FROM step_hotspot_leaves
  JOIN (VALUES (1, 'stuck'), (2, 'stuck'), (3, 'stuck'), (1, 'failed'), (2, 'failed'), (3, 'failed')) AS views(most_age, measure) ON age <= most_age
  GROUP BY operation, most_age, measure
), strong AS (
  SELECT operation, most_age, measure, hot['slice'] AS slice, round(hot['evidence'], 6) AS strength,
    hot['bad'] AS bad, hot['total'] AS total, hot['other_bad'] AS other_bad, hot['other_total'] AS other_total,
    concat_ws('|', operation, array_to_string(map_keys(hot['slice']), '|'), array_to_string(map_values(hot['slice']), '|'), most_age, measure) AS candidate
  FROM found
  WHERE hot['evidence'] >= $hotspot_evidence
    AND rate_low(hot['bad'], hot['total']) >= greatest($hotspot_rate, $hotspot_ratio * hot['other_bad'] / hot['other_total'])
)
SELECT s.*, t.id, t.cluster, t.node, t.namespace, t.workload, t.pod, t.started_at, t.state, t.stuck, t.cause, t.evidence, t.driver
FROM strong s
JOIN (SELECT * FROM step_hotspot_trials WHERE failed) t ON t.operation = s.operation
WHERE (s.measure = 'failed' OR t.stuck)
  AND (s.most_age = 3 OR t.started_at >= watermark(t.cluster) - CASE s.most_age WHEN 1 THEN INTERVAL '1 hour' ELSE INTERVAL '6 hours' END)
  AND in_slice(s.slice, named_struct('cluster', t.cluster, 'zone', t.zone, 'instance_type', t.instance_type, 'driver', t.driver,
    'storage_class', t.storage_class, 'size_band', t.size_band, 'node_pool', t.node_pool, 'namespace', t.namespace, 'workload', t.workload, 'node', t.node))
