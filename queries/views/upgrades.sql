-- A verdict on each version that has an older one to be compared with. The counts are of the episodes
-- that ran side by side with an older version.
WITH counts AS (
  SELECT component, version_of, version,
    sum(total) AS episodes, sum(failed) AS failed, sum(old_total) AS old_episodes, sum(old_failed) AS old_failed
  FROM step_version_cells WHERE old_total > 0
  GROUP BY component, version_of, version
), strongest AS (
  SELECT component, version_of, version, max(evidence) AS evidence, max(needed) AS evidence_needed
  FROM step_hypotheses GROUP BY component, version_of, version
), members AS (
  SELECT n.component, n.driver, n.version, n.cluster, n.node, count(*) OVER (PARTITION BY n.component, n.driver, n.version) AS size
  FROM (SELECT DISTINCT component, driver, version, cluster, node FROM step_versions) n
  JOIN step_version_order v ON v.component = n.component AND v.driver = n.driver AND v.version = n.version AND v.position > 1
), together AS (
  SELECT component, driver, version, array_sort(array_agg(other)) AS changed_together
  FROM (
    SELECT a.component, a.driver, a.version, concat(b.component, '=', b.version) AS other
    FROM members a JOIN members b ON a.cluster = b.cluster AND a.node = b.node AND a.component <> b.component
    GROUP BY a.component, a.driver, a.version, b.component, b.driver, b.version
    HAVING count(*) >= 0.9 * greatest(max(a.size), max(b.size))
  )
  GROUP BY component, driver, version
)
SELECT v.component, nullif(v.driver, '') AS driver, v.version, v.previous_version, v.first_seen_at, v.nodes, v.nodes_to_come,
  CASE
    WHEN r.blamed AND r.basis = 'side by side' THEN 'regressed'
    WHEN r.suspect IS NULL AND c.episodes >= $upgrade_clear_trials AND coalesce(s.evidence, 0) <= 0
      AND rate_high(c.failed, c.episodes) <= $upgrade_tolerated_odds * c.old_failed / CAST(c.old_episodes AS DOUBLE) + 0.02 THEN 'no_regression'
    ELSE 'insufficient_evidence'
  END AS verdict,
  coalesce(c.episodes, 0) AS episodes, coalesce(c.failed, 0) AS failed,
  coalesce(c.old_episodes, 0) AS old_episodes, coalesce(c.old_failed, 0) AS old_failed,
  r.measure, s.evidence, s.evidence_needed, t.changed_together
FROM step_version_order v
LEFT JOIN counts c ON c.component = v.component AND c.version_of = v.driver AND c.version = v.version
LEFT JOIN strongest s ON s.component = v.component AND s.version_of = v.driver AND s.version = v.version
LEFT JOIN step_regressions r ON r.component = v.component AND r.version_of = v.driver AND r.version = v.version
LEFT JOIN together t ON t.component = v.component AND t.driver = v.driver AND t.version = v.version
WHERE v.position > 1
