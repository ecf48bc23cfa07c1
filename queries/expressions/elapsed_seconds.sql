-- How long an episode has lasted. One that is still awaited goes on between its messages.
(CAST(CASE
  WHEN state IN ('failing', 'pending') THEN greatest(watermark(CAST(cluster AS TEXT)), last_seen_at)
  ELSE coalesce(ended_at, last_seen_at)
END AS BIGINT) - CAST(started_at AS BIGINT)) / 1e6
