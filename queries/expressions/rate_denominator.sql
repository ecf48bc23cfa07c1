-- The episodes of a row of `counts`, if its cluster's input shows successes: it has one, or has VolumeAttachments.
CASE WHEN sum(attached) OVER (PARTITION BY counts.cluster) > 0 OR source IS NOT NULL THEN CAST(episodes AS DOUBLE) END
