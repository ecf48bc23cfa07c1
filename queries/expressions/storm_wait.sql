-- How long an episode must have lasted to count towards a storm. A lost node's volumes are all held for the
-- six minutes that Kubernetes waits before it frees them, and that needs nobody.
CASE cause WHEN 'multi_attach' THEN greatest($storm_after, $storm_grace) ELSE $storm_grace END
