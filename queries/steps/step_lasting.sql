-- The failures that have lasted, each with its fault: one error in one cluster, from one onset.
-- After an hour in which none began, a new onset comes if nothing of the last six hours still fails, or if those of the
-- next two outnumber what does. So a trickle stays one fault, and a burst never joins what has long been stuck.
-- materialized:
WITH blocked AS (
  -- A failure is as old as the wait that it prolongs, or that wait's storm would end before its own began.
  SELECT cluster AS in_cluster_of, volume AS on_volume, root_cause AS behind, max(seconds) AS waited
  FROM step_failures WHERE is_open AND root_cause <> cause GROUP BY cluster, volume, root_cause
), chained AS (
  -- The windows would copy the long texts many times.
  SELECT f.* EXCLUDE (seconds, evidence, message, note, next_step, title, caution, os_image), note IS NULL AS lacks_note,
    greatest(f.seconds, b.waited) AS seconds, to_unixtime(f.started_at) AS began
  FROM step_failures f LEFT JOIN blocked b ON f.is_open AND b.in_cluster_of = f.cluster AND b.on_volume = f.volume AND b.behind = f.cause
), counted AS (
  SELECT *,
    count(*) OVER (PARTITION BY cluster, error ORDER BY began RANGE BETWEEN 3600 PRECEDING AND 1 PRECEDING) AS just_before,
    count(CASE WHEN is_open THEN 1 END) OVER (PARTITION BY cluster, error ORDER BY began RANGE BETWEEN 21600 PRECEDING AND 1 PRECEDING) AS still_open,
    count(*) OVER (PARTITION BY cluster, error ORDER BY began RANGE BETWEEN CURRENT ROW AND 7200 FOLLOWING) AS ahead
  FROM chained WHERE seconds >= $storm_wait
)
SELECT *, concat_ws('|', fault, cause) AS storm
FROM (
  SELECT * EXCLUDE (just_before, still_open, ahead),
    concat_ws('|', cluster, error,
      max(CASE WHEN (blame IS NOT NULL OR in_cluster IS NULL) AND just_before = 0 AND (still_open = 0 OR ahead >= still_open + 2) THEN began END)
        OVER (PARTITION BY cluster, error ORDER BY began)::TEXT
    ) AS fault
  FROM counted
)
