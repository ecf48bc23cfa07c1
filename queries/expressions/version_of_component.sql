-- The version that a trial had of the component that the column `component` names.
CASE component
  WHEN 'kubelet_version' THEN kubelet_version
  WHEN 'kernel_version' THEN kernel_version
  WHEN 'os_image' THEN os_image
  WHEN 'node_image' THEN node_image
  WHEN 'runtime_version' THEN runtime_version
  ELSE driver_version
END
