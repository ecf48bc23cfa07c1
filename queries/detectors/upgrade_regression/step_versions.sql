-- Every stretch of time for which a node ran one version of one component.
-- materialized:
SELECT * FROM (
  SELECT cluster, node, valid_from, valid_to, component, '' AS driver,
    CASE component
      WHEN 'kubelet_version' THEN kubelet_version
      WHEN 'kernel_version' THEN kernel_version
      WHEN 'os_image' THEN os_image
      WHEN 'node_image' THEN node_image
      ELSE runtime_version
    END AS version
  FROM stored_nodes
  CROSS JOIN (VALUES ('kubelet_version'), ('kernel_version'), ('os_image'), ('node_image'), ('runtime_version')) AS c(component)
  UNION ALL
  SELECT cluster, node, valid_from, valid_to, 'driver_version', driver, driver_version FROM stored_plugins
)
WHERE version IS NOT NULL AND (valid_to IS NULL OR valid_to >= $upgrades_from)
