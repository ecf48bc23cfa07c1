-- How long ago the time was up to which a cluster has been heard from.
-- unit: s
SELECT cluster AS "k8s.cluster.name", to_unixtime($as_of) - to_unixtime(max(watermark)) AS value
FROM coverage WHERE state <> 'static'
GROUP BY 1
