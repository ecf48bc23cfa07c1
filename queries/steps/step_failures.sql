-- The failed or hanging episodes of the time judged, each with the incident that it belongs to: one cause in one
-- namespace if tenants cause it, else one cause with one driver anywhere in the fleet.
-- kept:
SELECT *, concat_ws('|', cause, in_cluster, in_namespace, of_driver, with_signature) AS incident
FROM (
  SELECT e.*, c.title, c.depth,
    e.ended_at IS NULL AS is_open,
    to_unixtime(CASE WHEN e.state IN ('failing', 'pending') THEN greatest(watermark(e.cluster), e.last_seen_at) ELSE e.last_seen_at END) - to_unixtime(e.started_at) AS seconds,
    to_unixtime(watermark(e.cluster)) - to_unixtime(e.last_seen_at) AS quiet_seconds,
    concat(e.namespace || '/', coalesce(e.pod, e.claim, e.volume, e.node, '(unnamed)')) AS who,
    CASE c.scope WHEN 'namespace' THEN e.cluster END AS in_cluster,
    CASE c.scope WHEN 'namespace' THEN e.namespace END AS in_namespace,
    CASE c.scope WHEN 'fleet' THEN e.driver END AS of_driver,
    CASE e.cause WHEN 'unknown' THEN e.signature END AS with_signature
  FROM step_episodes e
  LEFT JOIN causes c ON c.id = e.cause
  WHERE (e.failures > 0 OR (e.state = 'pending' AND e.stuck)) AND (e.last_seen_at >= $findings_from OR e.state IN ('failing', 'pending'))
)
