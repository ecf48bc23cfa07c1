-- Each node's place and versions, one row for each time they changed. The current row has no valid_to.
SELECT * FROM stored_nodes
WHERE valid_to IS NULL OR valid_to >= $views_from
