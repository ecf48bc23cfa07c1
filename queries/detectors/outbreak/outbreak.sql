-- Many faults of a cluster that each lie in one workload or object, are of one kind, and began within an hour of each other.
-- Each of those is a finding by itself; this says that they are one fault.
-- needs: step_several_faults
WITH open AS (
  -- Each volume of a lost node counts, since a few nodes hold many.
  SELECT *, coalesce(proved_by, cause) AS kin, CASE WHEN is_outage THEN id ELSE error END AS victim
  FROM step_lasting WHERE is_open AND (blame IS NOT NULL OR in_cluster IS NOT NULL) AND acknowledgement IS NULL AND (root_cause IS NOT DISTINCT FROM cause)
    AND (cause IS NOT NULL OR is_outage)
), victims AS (
  SELECT *,
    count(*) OVER (PARTITION BY cluster, kin ORDER BY struck_at RANGE BETWEEN CURRENT ROW AND 3600 FOLLOWING) AS within_the_hour,
    count(*) OVER (PARTITION BY cluster, kin ORDER BY struck_at RANGE BETWEEN 21600 PRECEDING AND 1 PRECEDING) = 0 AS ends_a_calm
  FROM (SELECT cluster, kin, victim, min(began) AS struck_at FROM open GROUP BY 1, 2, 3)
), spells AS (
  SELECT *, max(CASE WHEN ends_a_calm THEN struck_at END) OVER (PARTITION BY cluster, kin ORDER BY struck_at) AS spell FROM victims
), covered AS (
  SELECT cluster AS struck, victim AS covered_victim, spell FROM spells
  QUALIFY struck_at >= min(CASE WHEN within_the_hour >= greatest($storm_volumes, 2) THEN struck_at END) OVER (PARTITION BY cluster, kin, spell)
), outbreaks AS (
  SELECT cluster, kin, spell, count(*) AS episodes, count(DISTINCT namespace) AS namespaces, min(namespace) AS first_namespace,
    count(DISTINCT who) FILTER (WHERE pod IS NOT NULL) AS pods, count(DISTINCT concat(namespace, '/') || workload) AS workloads,
    count(DISTINCT node) AS nodes, CAST(sum(failures) AS BIGINT) AS tries,
    min(started_at) AS started_at, max(started_at) AS last_started_at, max(last_seen_at) AS last_seen_at, max(seconds) AS longest,
    first_value(id ORDER BY cause IS NULL, seconds DESC, id) AS typical, array_agg($involved_episode) AS involved_episodes
  FROM open JOIN covered ON struck = cluster AND covered_victim = victim
  GROUP BY cluster, kin, spell
  HAVING count(DISTINCT error) > 1
)
SELECT concat_ws('|', o.cluster, o.kin, o.spell::TEXT) AS id, 'outbreak' AS kind, 'critical' AS severity, t.cause,
  concat(
    coalesce(t.title, 'waits with no error'), ' in ', CASE WHEN o.namespaces > 1 THEN concat(o.namespaces, ' namespaces') ELSE coalesce(o.first_namespace, o.cluster) END,
    ' at once: ', o.episodes, ' volumes, stuck for up to ', spoken(o.longest)
  ) AS summary,
  named_struct('cause', t.cause, 'cluster', o.cluster) AS slice, o.started_at, o.last_seen_at, 'ongoing' AS trend,
  o.episodes, o.pods, o.workloads, o.nodes, o.tries, make_array(o.cluster) AS clusters, t.evidence, o.involved_episodes,
  concat('they began together, so look first at what they share, such as ', CASE WHEN t.is_outage THEN 'a zone or a node pool' ELSE 'an operator or a chart' END) AS note,
  named_struct('cluster', t.cluster, 'namespace', t.namespace, 'pod', t.pod, 'volume', t.volume, 'node', t.node, 'driver', t.driver,
    'operation', t.operation, 'message', t.message, 'os_image', t.os_image) AS example,
  concat(
    'SELECT cluster, namespace, pod, volume, started_at, evidence FROM episodes WHERE {slice} AND ended_at IS NULL AND started_at BETWEEN ',
    sql_literal(o.started_at), ' AND ', sql_literal(o.last_started_at), ' ORDER BY started_at'
  ) AS evidence_sql
FROM outbreaks o JOIN step_failures t ON t.id = o.typical
