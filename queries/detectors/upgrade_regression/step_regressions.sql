-- One row for each suspect version whose failures are widespread. Versions that fail on the same trials
-- share a `leader`, the one with the most evidence; `blamed` says that the data cannot tell this one from it.
-- materialized:
-- needs: step_suspects
WITH shares AS (
  SELECT *,
    count(*) OVER (PARTITION BY suspect, cluster, node) AS on_node,
    count(*) OVER (PARTITION BY suspect, workload) AS of_workload,
    count(*) OVER (PARTITION BY suspect, zone) AS in_zone,
    count(*) OVER (PARTITION BY suspect, cause) AS with_cause
  FROM step_suspects
), spread AS (
  SELECT suspect, component, version_of, version, operation, measure, evidence, basis,
    count(*) AS bad, count(DISTINCT concat(cluster, '/', node)) AS nodes, count(DISTINCT workload) AS workloads,
    array_sort(array_agg(DISTINCT cluster)) AS clusters, min(started_at) AS started_at, max(started_at) AS last_seen_at,
    first_value(cause ORDER BY with_cause DESC, started_at DESC, id) AS cause,
    first_value(example ORDER BY with_cause DESC, started_at DESC, id) AS example
  FROM shares
  GROUP BY suspect, component, version_of, version, operation, measure, evidence, basis
  -- One sick node or workload is a hotspot, whatever it runs; and without a comparison in time, so is one zone.
  HAVING count(DISTINCT concat(cluster, '/', node)) >= 3 AND max(on_node) <= count(*) / 3.0 AND max(of_workload) <= 0.7 * count(*)
    AND (basis = 'side by side' OR max(in_zone) <= 0.8 * count(*))
), overlap AS (
  SELECT a.suspect, b.suspect AS rival, count(DISTINCT a.id) AS shared
  FROM step_suspects a
  JOIN (SELECT DISTINCT suspect, cluster, node FROM step_suspects) b ON a.cluster = b.cluster AND a.node = b.node
  GROUP BY a.suspect, b.suspect
)
SELECT s.*, r.suspect AS leader, s.evidence >= r.evidence - 2 AND s.component <> r.component OR s.suspect = r.suspect AS blamed
FROM spread s
JOIN overlap o ON o.suspect = s.suspect AND o.shared >= 0.5 * s.bad
JOIN spread r ON r.suspect = o.rival
QUALIFY row_number() OVER (PARTITION BY s.suspect ORDER BY r.evidence DESC, r.suspect) = 1
