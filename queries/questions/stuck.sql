-- Who is waiting now, longest first.
SELECT cluster, namespace, pod, operation, volume, node,
  spoken(to_unixtime(watermark(cluster)) - to_unixtime(started_at)) AS waiting, failures, cause, evidence
FROM episodes
WHERE state = 'failing' OR (state = 'pending' AND stuck)
ORDER BY started_at, id
