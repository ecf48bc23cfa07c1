-- Whether a cluster's source is reporting: 1 if so, else 0. For node collectors, whether all are.
SELECT cluster AS "k8s.cluster.name", source AS "mountwatch.source", min(CAST(state = 'live' AS INT)) AS value
FROM coverage WHERE state <> 'static'
GROUP BY 1, 2
