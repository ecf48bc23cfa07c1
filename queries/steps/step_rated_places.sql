-- The rows of attach_failure_rates that have a rate, which several metrics share.
-- materialized:
SELECT cluster AS "k8s.cluster.name", zone AS "cloud.availability_zone", instance_type AS "host.type", episodes, failed, rate
FROM attach_failure_rates WHERE rate IS NOT NULL
