-- Each pod that waits now, and each Pending claim that has no episode: for which episode, or for what else.
SELECT * EXCLUDE (row_hash), $team AS team FROM stored_waits WHERE NOT $is_retired
