-- The messages behind the episodes. Occurrences can be summed within one source, never across sources.
SELECT * EXCLUDE (row_hash) FROM stored_observations
WHERE time >= $views_from
