-- The first and last messages of the episodes in the panel `episodes`, numbered so that the page can say what is left out.
-- look-up:
SELECT * FROM (
  SELECT episode, time, source, outcome, reason, occurrences, backoff_seconds,
    CASE WHEN length(message) > 2000 THEN concat(left(message, 1000), ' […] ', right(message, 1000)) ELSE message END AS message,
    row_number() OVER (PARTITION BY episode ORDER BY time, source, message) AS ordinal, count(*) OVER (PARTITION BY episode) AS total
  -- Not IN, for which the engine would hold every observation in memory.
  FROM (SELECT DISTINCT id FROM (SELECT id FROM step_listed_episodes WHERE cluster = $cluster ORDER BY position LIMIT 50)) listed
  JOIN stored_observations ON episode = listed.id
  WHERE outcome <> 'progress'
)
WHERE ordinal <= 50 OR ordinal + 10 > total
ORDER BY episode, ordinal
