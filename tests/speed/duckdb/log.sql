SELECT parts[6] AS pod, parts[2] AS volume,
  any_value(CASE WHEN line LIKE '%: secret "%" not found%' THEN 'config_missing' ELSE 'unknown' END) AS cause,
  count(*) AS failures,
  strptime('$year' || min(line[2:21]), '%Y%m%d %H:%M:%S.%f') AS started_at,
  strptime('$year' || max(line[2:21]), '%Y%m%d %H:%M:%S.%f') AS last_seen_at
FROM (
  SELECT line, string_split(split_part(line, 'failed for volume ', 2), '"') AS parts
  FROM read_csv('$path', columns = {line: 'VARCHAR'}, delim = E'\x01', quote = '', escape = '', header = false, auto_detect = false)
  WHERE contains(line, 'No retries permitted')
)
GROUP BY parts[6], parts[2], parts[8];
