-- The evidence that a version is worse than older ones, per operation and measure, for each driver and
-- for all. It is the log of an e-value: a likelihood ratio against "the odds are at most the tolerated",
-- multiplied over blocks. It stays valid however often it is looked at. Taking the best of three
-- alternatives and dividing by three bounds their average from below.
-- kept:
-- needs: step_bad_trials
WITH bad AS (
  SELECT component, version, operation, driver, block, measure, count(*) AS bad
  FROM step_bad_trials
  GROUP BY component, version, operation, driver, block, measure
), blocks AS (
  SELECT c.component, c.version_of, c.version, c.operation, c.driver, m.measure, c.total, c.old_total,
    coalesce(b.bad, 0) AS bad,
    sum(coalesce(b.bad, 0)) OVER (PARTITION BY c.component, c.operation, c.driver, c.block, m.measure ORDER BY c.position)
      - coalesce(b.bad, 0) AS old_bad
  FROM (SELECT DISTINCT component, operation, driver, block, measure FROM bad) m
  JOIN step_version_cells c ON c.component = m.component AND c.operation = m.operation AND c.driver = m.driver AND c.block = m.block
  LEFT JOIN bad b ON b.component = c.component AND b.operation = c.operation AND b.driver = c.driver AND b.block = c.block
    AND b.measure = m.measure AND b.version = c.version
), summed AS (
  SELECT component, version_of, version, operation, measure, CASE WHEN per_driver THEN driver END AS driver,
    greatest(
      sum(odds_evidence(bad, total, old_bad, old_total, 3 * $upgrade_tolerated_odds, $upgrade_tolerated_odds)),
      sum(odds_evidence(bad, total, old_bad, old_total, 10 * $upgrade_tolerated_odds, $upgrade_tolerated_odds)),
      sum(odds_evidence(bad, total, old_bad, old_total, 50 * $upgrade_tolerated_odds, $upgrade_tolerated_odds))
    ) - ln(3) AS evidence
  FROM blocks CROSS JOIN (VALUES (true), (false)) AS scopes(per_driver)
  WHERE old_total > 0
  GROUP BY 1, 2, 3, 4, 5, 6
)
SELECT * EXCLUDE (evidence), round(evidence, 6) AS evidence, ln(count(*) OVER () / $upgrade_false_alarms) AS needed
FROM summed
