-- What was in force in the US a week ago: which reservations, how large, and for whom?
--
-- RESERVATIONS, CAPACITY_COMMITMENTS and ASSIGNMENTS tell the same under --as-of.
DECLARE moment DEFAULT TIMESTAMP_SUB(CURRENT_TIMESTAMP(), INTERVAL 7 DAY);

WITH assignments AS (
  SELECT *
  FROM `region-us`.INFORMATION_SCHEMA.ASSIGNMENT_CHANGES
  WHERE change_timestamp <= moment
  -- A DELETE is dropped after the newest row is chosen, not before.
  QUALIFY ROW_NUMBER() OVER (PARTITION BY assignment_id ORDER BY change_timestamp DESC, action = 'DELETE' DESC) = 1
    AND action != 'DELETE'
)
SELECT
  reservation_name,
  edition,
  slot_capacity AS baseline,
  autoscale.current_slots AS autoscaled,
  STRING_AGG(assignee_id, ', ' ORDER BY assignee_id) AS assignees
FROM `region-us`.INFORMATION_SCHEMA.RESERVATIONS_TIMELINE
LEFT JOIN assignments USING (reservation_name)
WHERE period_start = TIMESTAMP_TRUNC(moment, MINUTE)
GROUP BY ALL
ORDER BY reservation_name;
