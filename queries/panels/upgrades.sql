-- Rollout verdicts, which are of the whole fleet whatever cluster is chosen.
SELECT * FROM upgrades ORDER BY verdict = 'regressed' DESC, first_seen_at DESC, component, version LIMIT 100
