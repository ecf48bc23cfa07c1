-- Has a row if the open failures have more than one error. It saves planning the search for an outbreak in a paste.
SELECT min(error) AS error FROM step_lasting WHERE is_open HAVING min(error) <> max(error)
