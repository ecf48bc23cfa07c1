-- The share of the last hour's attaches that had a failure.
SELECT "k8s.cluster.name", "cloud.availability_zone", "host.type", rate AS value FROM step_rated_places
