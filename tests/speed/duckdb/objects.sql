-- Naming the columns spares a pass to detect them.
SELECT DISTINCT metadata.name AS volume
FROM read_json('$path', columns = {kind: 'VARCHAR', metadata: 'STRUCT(name VARCHAR)'})
WHERE kind = 'PersistentVolume';
