-- Attaches that began in the last hour and had a failure.
SELECT "k8s.cluster.name", "cloud.availability_zone", "host.type", failed AS value FROM step_rated_places
