-- The episodes that statistics are made of: their success would have shown, and they began long enough
-- ago for their outcome to be known. Symptoms are no failures here, since which of them are reported
-- depends on the Kubernetes version and the log level; a wait counts by its length alone.
SELECT
  id, cluster, operation, namespace, workload, pod, node, started_at, state, stuck, duration_seconds, cause, signature, evidence,
  stuck OR (failures > 0 AND cause NOT IN ('mount_timeout', 'not_attached')) AS failed,
  driver, driver_version, storage_class, size_band, zone, instance_type, node_pool,
  kubelet_version, os_image, node_image, kernel_version, runtime_version
FROM step_episodes
WHERE in_rates AND operation IN ('attach', 'mount')
  AND started_at >= least($findings_from, $upgrades_from)
  AND started_at <= watermark(cluster) - INTERVAL '5 minutes'
