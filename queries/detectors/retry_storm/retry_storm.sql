-- Volumes that keep failing for one cause. Backoff caps a stuck volume at 30 tries an hour, so a storm is
-- known by its length or breadth, not its rate. It ends when its volumes succeed or are given up; one
-- that only goes quiet stays.
-- needs: step_failures
WITH storms AS (
  SELECT storm, fault, cluster, cause,
    CASE WHEN min(in_namespace) = max(in_namespace) THEN min(in_namespace) END AS in_namespace,
    CASE WHEN min(blame) IS NULL THEN min(of_workload) END AS of_workload,
    CASE WHEN min(of_driver) = max(of_driver) THEN min(of_driver) END AS of_driver,
    CASE WHEN min(blame) IS NULL THEN min(with_code) END AS with_code,
    CASE WHEN min(blame) IS NULL THEN min(with_signature) END AS with_signature,
    count(*) AS episodes, CAST(sum(failures) AS BIGINT) AS tries, max(seconds) AS longest,
    count(DISTINCT who) FILTER (WHERE pod IS NOT NULL) AS pods,
    count(DISTINCT concat(namespace, '/') || workload) AS workloads,
    count(DISTINCT node) AS nodes, min(zone) <> max(zone) AS spans_zones,
    array_sort(array_agg(DISTINCT who)) AS who,
    array_to_string(array_sort(array_agg(DISTINCT operation)), '/') AS operations,
    min(started_at) AS started_at, max(last_seen_at) AS last_seen_at, min(quiet_seconds) AS quiet_seconds,
    count(*) FILTER (WHERE state = 'failing') AS failing,
    count(*) FILTER (WHERE state = 'failing' AND seconds < 900 + $storm_wait) AS recent,
    bool_or(is_tight) AS is_tight, bool_or(is_outage) AS is_outage, $in_same_fault AS in_same_fault,
    first_value(id ORDER BY operation = 'schedule', lacks_note, seconds DESC, id) AS typical
  FROM step_storming
  GROUP BY storm, fault, cluster, cause
), ended AS (
  -- Those that were in the storm a quarter of an hour ago. What came and went since, or never lasted, is no relief.
  SELECT storm, count(*) AS just_ended
  FROM step_lasting
  WHERE ended_at > watermark(cluster) - INTERVAL '15 minutes' AND to_unixtime(watermark(cluster)) - to_unixtime(started_at) >= 900 + $storm_wait
  GROUP BY storm
), lasting AS (
  SELECT storm, id, started_at, coalesce(ended_at, $as_of) AS until, is_open FROM step_storming
  UNION ALL
  SELECT storm, id, started_at, ended_at, is_open FROM step_lasting WHERE NOT is_open AND root_cause = cause
), spells AS (
  -- A storm goes back for as long as one of its volumes or another was failing.
  SELECT *, count(*) FILTER (WHERE begins) OVER (PARTITION BY storm ORDER BY started_at, id) AS spell
  FROM (
    SELECT *, coalesce(started_at > max(until) OVER (PARTITION BY storm ORDER BY started_at, id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), true) AS begins
    FROM lasting
  )
), involved AS (
  SELECT storm, array_agg($involved_episode) AS involved_episodes
  FROM step_lasting
  WHERE id IN (SELECT id FROM spells QUALIFY bool_or(is_open) OVER (PARTITION BY storm, spell))
  GROUP BY storm
), provoked AS (
  -- Retries use up the cloud's rate limit, and then healthy volumes fail too.
  SELECT s.storm, count(*) AS earlier, min(o.cause) AS earlier_cause
  FROM storms s JOIN step_storming o ON o.cluster = s.cluster AND o.of_driver = s.of_driver AND o.cause <> s.cause AND o.started_at < s.started_at
  WHERE s.cause = 'cloud_throttled'
  GROUP BY s.storm
)
SELECT
  s.storm AS id,
  'retry_storm' AS kind,
  CASE WHEN b.is_broad OR (p.earlier >= 3 AND s.episodes >= 3) THEN 'critical' ELSE 'warning' END AS severity,
  s.cause,
  concat(
    t.title, ': ', array_to_string(s.who[1:3], ', '), CASE WHEN cardinality(s.who) > 3 THEN concat(' and ', cardinality(s.who) - 3, ' more') END,
    ' stuck for ', spoken(s.longest), ' (', s.operations, ', ', s.tries, CASE s.tries WHEN 1 THEN ' try' ELSE ' tries' END,
    CASE WHEN s.episodes > 1 AND s.nodes > 0 THEN concat(', ', s.episodes, ' volumes') END,
    CASE WHEN s.nodes > 1 THEN concat(' on ', s.nodes, ' nodes') WHEN s.nodes = 1 THEN ' on ' || t.node END, ')'
  ) AS summary,
  named_struct('cause', s.cause, 'cluster', s.cluster, 'namespace', s.in_namespace, 'workload', s.of_workload, 'driver', s.of_driver,
    'error_code', s.with_code, 'signature', s.with_signature) AS slice,
  s.started_at, s.last_seen_at,
  CASE
    WHEN s.failing = 0 THEN 'quiet'
    WHEN s.recent = s.episodes AND e.just_ended IS NULL THEN 'new'
    WHEN s.recent - coalesce(e.just_ended, 0) >= greatest(1, s.episodes / 10) THEN 'growing'
    WHEN coalesce(e.just_ended, 0) - s.recent >= greatest(1, s.episodes / 10) THEN 'shrinking'
    ELSE 'steady'
  END AS trend,
  s.episodes, s.pods, s.workloads, s.nodes, s.tries, make_array(s.cluster) AS clusters, t.evidence,
  t.next_step, CASE WHEN t.next_step IS NOT NULL THEN t.caution END AS caution,
  nullif(concat_ws('; ',
    t.note,
    CASE WHEN s.is_tight THEN 'the retries are far faster than backoff allows, so something keeps resetting it' END,
    CASE WHEN p.earlier > 0 THEN concat('it began while ', p.earlier, ' volumes were already retrying (', p.earlier_cause, '), which may be using up the rate limit') END,
    CASE WHEN s.failing = 0 THEN concat('nothing heard for ', spoken(s.quiet_seconds), ', and no success or deletion seen') END
  ), '') AS note,
  named_struct('cluster', t.cluster, 'namespace', t.namespace, 'pod', t.pod, 'volume', t.volume, 'node', t.node, 'driver', t.driver,
    'operation', t.operation, 'message', t.message, 'os_image', t.os_image,
    'breadth', CASE WHEN s.nodes = 1 AND s.pods > 1 THEN 'node' WHEN s.nodes < 3 THEN NULL WHEN s.spans_zones THEN 'everywhere' WHEN NOT s.spans_zones THEN 'zone' END
  ) AS example,
  'SELECT cluster, namespace, pod, volume, node, operation, state, started_at, failures, evidence, note FROM episodes WHERE {slice} AND ended_at IS NULL'
    || s.in_same_fault AS evidence_sql,
  i.involved_episodes
FROM storms s
JOIN step_failures t ON t.id = s.typical
JOIN involved i ON i.storm = s.storm
JOIN step_breadths b ON b.fault = s.fault
LEFT JOIN ended e ON e.storm = s.storm
LEFT JOIN provoked p ON p.storm = s.storm
WHERE s.longest >= $storm_after OR b.together >= $storm_volumes OR s.is_tight OR s.is_outage OR (s.cause = 'cloud_throttled' AND s.episodes >= 3)
