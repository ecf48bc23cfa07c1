-- Episodes that began in the last hour, by outcome and cause.
SELECT cluster AS "k8s.cluster.name", operation AS "mountwatch.operation", state AS "mountwatch.state", cause AS "mountwatch.cause", count(*) AS value
FROM episodes WHERE started_at >= $views_from
GROUP BY 1, 2, 3, 4
