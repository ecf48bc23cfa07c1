-- The episodes that rates and durations are made of. Their text is for grouping: cast what is kept.
SELECT cluster, operation, driver, zone, instance_type, node, started_at, last_seen_at, ended_at, duration_seconds, failures, stuck, state
FROM stored_episodes_for_grouping
WHERE in_rates AND ($views_show_all OR started_at >= $views_from)
