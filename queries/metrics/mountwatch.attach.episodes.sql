-- Attaches that began in the last hour.
SELECT cluster AS "k8s.cluster.name", zone AS "cloud.availability_zone", instance_type AS "host.type", episodes AS value
FROM attach_failure_rates WHERE rate IS NOT NULL
