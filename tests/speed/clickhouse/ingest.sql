SET format_schema = '$folder/envelope.proto:Envelope';
CREATE TABLE records ENGINE = MergeTree ORDER BY (cluster, time) SETTINGS default_compression_codec = 'ZSTD(1)' EMPTY AS
SELECT toLowCardinality(cluster) AS cluster, fromUnixTimestamp64Micro(record.time_micros) AS time, toLowCardinality('') AS cause,
  record.event AS event, record.log AS log, record.object AS object
FROM $envelopes ARRAY JOIN records AS record;
-- timed
INSERT INTO records
WITH concat(record.event.message, record.log.message, record.object.attachment.attach_error.message) AS message
SELECT cluster, fromUnixTimestamp64Micro(record.time_micros),
  -- Only the causes that this fleet has, where mountwatch tries all of its rules.
  ['cloud_throttled', 'multi_attach', 'deadline_exceeded', 'mount_timeout', 'not_attached']
    [multiSearchFirstIndex(message, ['RequestLimitExceeded', 'VolumeInUse', 'DeadlineExceeded', 'Error syncing pod', 'Volume not attached'])],
  record.event, record.log, record.object
FROM $envelopes ARRAY JOIN records AS record;
SELECT 'log' AS source, toString(cause) AS cause, count() AS messages FROM records WHERE log.message != '' AND cause != '' GROUP BY cause;
