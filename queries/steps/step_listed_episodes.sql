-- Failed and stuck episodes in the order that the page lists them.
SELECT *, row_number() OVER (ORDER BY ended_at IS NULL DESC, failures DESC, started_at, id) AS position
FROM episodes WHERE failures > 0 OR stuck
