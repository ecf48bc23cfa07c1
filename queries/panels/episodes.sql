-- The worst episodes.
SELECT * FROM step_listed_episodes WHERE cluster = $cluster ORDER BY position LIMIT 50
