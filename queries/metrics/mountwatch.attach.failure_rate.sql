-- The share of the last hour's attaches that had a failure.
SELECT cluster AS "k8s.cluster.name", zone AS "cloud.availability_zone", instance_type AS "host.type", rate AS value
FROM attach_failure_rates WHERE rate IS NOT NULL
