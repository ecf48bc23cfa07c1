-- Episodes that have been waiting for more than five minutes.
SELECT cluster AS "k8s.cluster.name", operation AS "mountwatch.operation", cause AS "mountwatch.cause", count(*) AS value
FROM episodes WHERE stuck AND state IN ('failing', 'pending')
GROUP BY 1, 2, 3
