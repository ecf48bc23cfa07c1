-- What changed in each cluster: a node's version, a driver's image, a node that left, or a class that was made.
WITH versions AS (
  SELECT cluster, valid_from, node, zone, instance_type, node_pool, NULL::TEXT AS driver, component AS kind, $version_of_component AS version
  -- A cross join gives a batch for each row of its left side.
  FROM (VALUES ('kubelet_version'), ('kernel_version'), ('os_image'), ('node_image'), ('runtime_version')) AS components(component)
  CROSS JOIN (SELECT *, NULL::TEXT AS driver_version FROM stored_nodes)
  UNION ALL
  SELECT cluster, valid_from, node, NULL, NULL, NULL, driver, CASE WHEN node IS NULL THEN 'controller_version' ELSE 'driver_version' END, driver_version
  FROM stored_plugins WHERE driver IS NOT NULL
), arrivals AS (
  SELECT cluster AS in_cluster, kind AS of_kind, driver AS of_driver, version AS of_version, arrived,
    min(arrived) OVER all_versions AS first_arrived, first_value(version) OVER all_versions AS first_version, count(*) OVER all_versions AS versions_seen
  FROM (SELECT cluster, kind, driver, version, min(valid_from) AS arrived FROM versions WHERE version IS NOT NULL GROUP BY 1, 2, 3, 4)
  WINDOW all_versions AS (PARTITION BY cluster, kind, driver ORDER BY arrived, version ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)
), compared AS (
  SELECT *,
    CASE WHEN lag(node) OVER in_turn IS NOT DISTINCT FROM node THEN lag(version) OVER in_turn END AS own,
    -- A new node is a change only while its version is new to the cluster.
    CASE WHEN valid_from < arrived + INTERVAL '1 day' AND arrived > first_arrived + INTERVAL '1 hour' THEN first_version END AS others
  FROM arrivals JOIN versions ON cluster = in_cluster AND kind = of_kind AND version = of_version AND (driver IS NOT DISTINCT FROM of_driver)
  -- Most components never change, and their rows need not be sorted.
  WHERE versions_seen > 1
  -- A partition for each node would cost far more.
  WINDOW in_turn AS (PARTITION BY cluster, kind, driver ORDER BY node, valid_from)
), every_change AS (
  SELECT valid_from AS time, cluster, kind, node AS name, zone, instance_type, node_pool, driver, coalesce(own, others) AS previous_version, version
  FROM compared WHERE coalesce(own, others) <> version
  UNION ALL
  SELECT valid_to, cluster, 'node_left', node, zone, instance_type, node_pool, NULL, NULL, NULL
  FROM (
    SELECT *, lead(node) OVER in_turn = node AND lead(valid_from) OVER in_turn = valid_to AS goes_on
    FROM stored_nodes WINDOW in_turn AS (PARTITION BY cluster ORDER BY node, valid_from)
  )
  WHERE valid_to IS NOT NULL AND goes_on IS NOT TRUE
  UNION ALL
  SELECT created_at, cluster, 'class_created', name, NULL, NULL, NULL, CASE WHEN value NOT LIKE 'kubernetes.io/%' THEN value END, NULL, NULL
  FROM stored_inventory WHERE kind = 'StorageClass' AND field = 'provisioner' AND created_at IS NOT NULL
)
SELECT * FROM every_change
