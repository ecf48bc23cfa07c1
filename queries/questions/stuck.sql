-- Who is waiting now, longest first.
SELECT cluster, namespace, pod, operation, volume, node,
  spoken(elapsed_seconds) AS waiting, failures, cause, evidence, held_by, root_cause
FROM episodes
WHERE state = 'failing' OR (state = 'pending' AND stuck)
ORDER BY started_at, id
