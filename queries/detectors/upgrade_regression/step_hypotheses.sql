-- The evidence that a version is worse than older ones, per operation and measure, for each driver and
-- for all. It is the log of an e-value: a likelihood ratio against "the odds are at most the tolerated",
-- multiplied over blocks. It stays valid however often it is looked at. Taking the best of three
-- alternatives and dividing by three bounds their average from below.
--
-- In a small fleet few blocks hold both versions. So wide blocks, which pool VM sizes and twice the time,
-- count as well, but only if the narrow ones already point the same way.
-- materialized:
-- needs: step_bad_trials
WITH cells AS (
  SELECT component, version_of, version, position, operation, driver, is_wide, CASE WHEN is_wide THEN wide_block ELSE block END AS block, sum(total) AS total
  FROM step_version_cells CROSS JOIN (VALUES (true), (false)) AS widths(is_wide)
  GROUP BY 1, 2, 3, 4, 5, 6, 7, 8
), bad AS (
  SELECT component, version, operation, driver, is_wide, CASE WHEN is_wide THEN wide_block ELSE block END AS block, measure, count(*) AS bad
  FROM step_bad_trials CROSS JOIN (VALUES (true), (false)) AS widths(is_wide)
  GROUP BY 1, 2, 3, 4, 5, 6, 7
), blocks AS (
  SELECT c.component, c.version_of, c.version, c.operation, c.driver, c.is_wide, m.measure, c.total,
    coalesce(b.bad, 0) AS bad,
    sum(c.total) OVER older_first - c.total AS old_total,
    sum(coalesce(b.bad, 0)) OVER older_first - coalesce(b.bad, 0) AS old_bad
  FROM (SELECT DISTINCT component, operation, driver, is_wide, block, measure FROM bad) m
  JOIN cells c ON c.component = m.component AND c.operation = m.operation AND c.driver = m.driver AND c.is_wide = m.is_wide AND c.block = m.block
  LEFT JOIN bad b ON b.component = c.component AND b.operation = c.operation AND b.driver = c.driver AND b.is_wide = c.is_wide
    AND b.block = c.block AND b.measure = m.measure AND b.version = c.version
  WINDOW older_first AS (PARTITION BY c.component, c.operation, c.driver, c.is_wide, c.block, m.measure ORDER BY c.position)
), summed AS (
  SELECT component, version_of, version, operation, measure, CASE WHEN per_driver THEN driver END AS driver, is_wide,
    greatest(
      sum(odds_evidence(bad, total, old_bad, old_total, 3 * $upgrade_tolerated_odds, $upgrade_tolerated_odds)),
      sum(odds_evidence(bad, total, old_bad, old_total, 10 * $upgrade_tolerated_odds, $upgrade_tolerated_odds)),
      sum(odds_evidence(bad, total, old_bad, old_total, 50 * $upgrade_tolerated_odds, $upgrade_tolerated_odds))
    ) - ln(3) AS evidence
  FROM blocks CROSS JOIN (VALUES (true), (false)) AS scopes(per_driver)
  WHERE old_total > 0
  GROUP BY 1, 2, 3, 4, 5, 6, 7
), paired AS (
  SELECT component, version_of, version, operation, measure, driver,
    coalesce(max(evidence) FILTER (WHERE NOT is_wide), 0) AS narrow, max(evidence) FILTER (WHERE is_wide) AS wide
  FROM summed
  GROUP BY 1, 2, 3, 4, 5, 6
)
SELECT component, version_of, version, operation, measure, driver,
  round(CASE WHEN narrow >= $upgrade_narrow_evidence THEN greatest(narrow, wide) ELSE narrow END, 6) AS evidence,
  ln(2 * count(*) OVER () / $upgrade_false_alarms) AS needed
FROM paired
