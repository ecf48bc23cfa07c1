-- The failed or hanging episodes of the time judged. Those of one cluster that have the same `error` may be one fault:
-- it names what their diagnosis blames, or else a tenant's workload, or else the driver and what it answered.
-- materialized:
WITH blames AS (
  SELECT episode, "check" AS proved_by, concat("check", '|', fault) AS blame,
    "check" IN ('controller', 'node_plugin') OR ("check" = 'lost_holder' AND object LIKE 'Node/%') AS is_outage
  FROM stored_diagnoses WHERE "check" IS NOT NULL AND episode IS NOT NULL
), troubled AS (
  SELECT e.id, cluster, operation, namespace, workload, pod, claim, volume, node, zone, driver, os_image,
    started_at, last_seen_at, ended_at, elapsed_seconds, state, stuck, failures, cause, root_cause, blocked_by, holder_state,
    evidence, message, note, next_step, c.title, c.caution, $acknowledgement AS acknowledgement,
    coalesce(deeper.proved_by, own.proved_by) AS proved_by, coalesce(deeper.blame, own.blame) AS blame,
    coalesce(deeper.is_outage, own.is_outage, false) AS is_outage,
    e.ended_at IS NULL AS is_open,
    CASE WHEN e.ended_at IS NULL THEN e.elapsed_seconds ELSE to_unixtime(e.last_seen_at) - to_unixtime(e.started_at) END AS seconds,
    to_unixtime(watermark(e.cluster)) - to_unixtime(e.last_seen_at) AS quiet_seconds,
    concat(e.namespace || '/', coalesce(e.pod, e.claim, e.volume, e.node, '(unnamed)')) AS who,
    CASE c.scope WHEN 'namespace' THEN e.cluster END AS in_cluster,
    CASE c.scope WHEN 'namespace' THEN e.namespace END AS in_namespace,
    CASE c.scope WHEN 'namespace' THEN e.workload END AS of_workload,
    CASE WHEN c.scope = 'fleet' OR e.cause IS NULL THEN e.driver END AS of_driver,
    CASE c.scope WHEN 'fleet' THEN e.error_code END AS with_code,
    CASE e.cause WHEN 'unknown' THEN e.signature END AS with_signature
  FROM step_episodes e
  LEFT JOIN causes c ON c.id = e.cause
  LEFT JOIN blames own ON own.episode = e.id
  LEFT JOIN blames deeper ON deeper.episode = e.blocked_by
  WHERE (e.failures > 0 OR (e.state = 'pending' AND (e.stuck OR e.elapsed_seconds >= least($storm_after, $storm_grace))))
    AND (e.last_seen_at >= $findings_from OR e.state IN ('failing', 'pending'))
)
SELECT *,
  concat_ws('|', acknowledgement, coalesce(
    blame, concat_ws('|', coalesce(cause, operation), in_namespace, of_workload, of_driver, with_code, with_signature)
  )) AS error
FROM troubled
WHERE failures > 0 OR stuck OR seconds >= $storm_after OR is_outage
