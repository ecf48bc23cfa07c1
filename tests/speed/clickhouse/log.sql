SELECT names[2] AS pod, names[1] AS volume,
  any(if(line LIKE '%: secret "%" not found%', 'config_missing', 'unknown')) AS cause,
  count() AS failures,
  toDateTime64(concat('$year-', substring(min(stamp), 1, 2), '-', substring(min(stamp), 3)), 6, 'UTC') AS started_at,
  toDateTime64(concat('$year-', substring(max(stamp), 1, 2), '-', substring(max(stamp), 3)), 6, 'UTC') AS last_seen_at
FROM (
  SELECT line, substring(line, 2, 20) AS stamp, splitByChar('"', substring(line, position(line, 'failed for volume "'))) AS parts,
    [parts[2], parts[6], parts[8]] AS names
  FROM file('$path', LineAsString)
  WHERE line LIKE '%No retries permitted%'
)
GROUP BY names;
