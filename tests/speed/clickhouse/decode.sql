-- The raw records as plain columns, so that deriving answers from them costs the peers no protobuf.
SET format_schema = '$folder/envelope.proto:Envelope';
INSERT INTO FUNCTION file('$folder/decoded.parquet')
WITH record.object AS object
SELECT cluster, record.time_micros AS micros,
  multiIf(object.attachment.node != '', 'attachment', object.node.kubelet_version != '', 'node', 'other') AS kind,
  object.name AS name, object.uid AS uid, object.created_micros AS created_micros, object.attachment.node AS node,
  object.attachment.volume AS volume, object.attachment.attached AS attached, object.attachment.attach_error.message AS error,
  object.node.labels['topology.kubernetes.io/zone'] AS zone, object.node.labels['node.kubernetes.io/instance-type'] AS instance_type
FROM $envelopes ARRAY JOIN records AS record;
SELECT 1;
