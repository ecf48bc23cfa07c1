-- The trials that hotspots are sought in. Those on a version that is blamed for a regression are left
-- out, so that one incident is not reported twice.
SELECT * FROM step_trials t
WHERE started_at >= $findings_from AND NOT EXISTS (
  SELECT 1 FROM step_blamed b
  WHERE (b.driver IS NULL OR b.driver = t.driver) AND b.version = CASE b.component
    WHEN 'kubelet_version' THEN t.kubelet_version
    WHEN 'kernel_version' THEN t.kernel_version
    WHEN 'os_image' THEN t.os_image
    WHEN 'node_image' THEN t.node_image
    WHEN 'runtime_version' THEN t.runtime_version
    ELSE t.driver_version
  END
)
