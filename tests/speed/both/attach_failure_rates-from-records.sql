SELECT a.cluster AS cluster, zone, instance_type, count(*) AS episodes, count(DISTINCT a.node) AS nodes,
  count(*) FILTER (WHERE has_failed) AS failed, failed / episodes AS rate
FROM (
  SELECT cluster, node, uid, max(error <> '') AS has_failed FROM $records WHERE kind = 'attachment' GROUP BY cluster, node, uid
) AS a
JOIN (SELECT DISTINCT cluster, name, zone, instance_type FROM $records WHERE kind = 'node') AS n ON n.cluster = a.cluster AND n.name = a.node
GROUP BY a.cluster, zone, instance_type;
