-- Failures that no specific rule explains, grouped by signature: candidates for rules of your own.
SELECT signature, cause, count(*) AS episodes, count(DISTINCT cluster) AS clusters,
  min(started_at) AS first_seen_at, max(last_seen_at) AS last_seen_at, max(evidence) AS example
FROM episodes
WHERE cause IN ('unknown', 'cloud_rejected', 'mount_failed', 'deadline_exceeded')
GROUP BY signature, cause
ORDER BY episodes DESC, signature
LIMIT 50
