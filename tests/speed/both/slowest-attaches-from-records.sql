-- The longest durations alone: which of equal ones are shown depends on the episodes' ids.
SELECT (min(micros) - min(created_micros)) / 1e6 AS duration_seconds
FROM $records
WHERE kind = 'attachment' AND attached
GROUP BY cluster, uid
ORDER BY duration_seconds DESC
LIMIT 20;
