SELECT cluster, namespace, pod, operation, volume, node, failures, cause, evidence
FROM $episodes
WHERE state = 'failing' OR (state = 'pending' AND stuck)
ORDER BY started_at, id;
