-- What hangs with no error, and is not part of something else that is reported.
-- materialized:
SELECT *, coalesce(operation = 'detach' AND holder_state = 'deleted', false) AS is_stranded
FROM step_failures f
WHERE state = 'pending' AND root_cause IS NULL AND blocked_by IS NULL AND operation IN ('attach', 'mount', 'detach')
  AND seconds >= least($storm_after, 300)
  AND NOT EXISTS (SELECT 1 FROM step_failures w WHERE w.blocked_by = f.id AND w.is_open AND w.cause IS NOT NULL)
