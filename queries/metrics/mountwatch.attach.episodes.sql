-- Attaches that began in the last hour.
SELECT "k8s.cluster.name", "cloud.availability_zone", "host.type", episodes AS value FROM step_rated_places
