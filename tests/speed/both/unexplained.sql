SELECT signature, cause, count(*) AS episodes, count(DISTINCT cluster) AS clusters,
  min(started_at) AS first_seen_at, max(e.last_seen_at) AS last_seen_at, max(evidence) AS example
FROM $episodes AS e
WHERE cause IN ('unknown', 'cloud_rejected', 'mount_failed', 'deadline_exceeded')
GROUP BY signature, cause
ORDER BY episodes DESC, signature
LIMIT 50;
