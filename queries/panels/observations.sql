-- The first and last messages of the episodes in the panel `episodes`.
SELECT episode, time, source, outcome, cause, reason, occurrences, backoff_seconds, left(message, 2000) AS message
FROM stored_observations
WHERE outcome <> 'progress' AND episode IN (SELECT id FROM step_listed_episodes WHERE cluster = $cluster ORDER BY position LIMIT 50)
QUALIFY row_number() OVER (PARTITION BY episode ORDER BY time, source, message) <= 30
  OR row_number() OVER (PARTITION BY episode ORDER BY time DESC, source, message) <= 10
ORDER BY episode, time, source
