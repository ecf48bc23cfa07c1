-- The versions of each component that has several, oldest first: by number within one product, and
-- by first appearance between products. `driver` is empty except for driver versions.
-- materialized:
-- needs: step_versions
WITH seen AS (
  SELECT component, driver, version, min(valid_from) AS first_seen_at, count(*) FILTER (WHERE valid_to IS NULL) AS nodes,
    regexp_replace(version, '[0-9].*', '') AS product,
    regexp_replace(regexp_replace(version, '([0-9]+)', '000000000\1', 'g'), '0*([0-9]{10})', '\1', 'g') AS padded
  FROM step_versions
  GROUP BY component, driver, version
), dated AS (
  SELECT *,
    min(first_seen_at) OVER (PARTITION BY component, driver, product) AS product_seen_at,
    count(*) OVER (PARTITION BY component, driver) AS versions
  FROM seen
)
SELECT component, driver, version, first_seen_at, nodes,
  row_number() OVER oldest_first AS position,
  lag(version) OVER oldest_first AS previous_version,
  sum(nodes) OVER oldest_first - nodes AS nodes_to_come
FROM dated
WHERE versions > 1
WINDOW oldest_first AS (PARTITION BY component, driver ORDER BY product_seen_at, padded, version)
