-- The list is one JSON value, so it must fit in a buffer. Naming the columns spares a pass to detect them.
SELECT DISTINCT item.metadata.name AS volume
FROM (
  SELECT unnest(items) AS item
  FROM read_json('$path', maximum_object_size = 1000000000, columns = {items: 'STRUCT(kind VARCHAR, metadata STRUCT(name VARCHAR))[]'})
)
WHERE item.kind = 'PersistentVolume';
