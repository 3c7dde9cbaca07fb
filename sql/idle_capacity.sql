-- How much of what we paid for in the US went unused in the last week?
--
-- JOBS has each job's total, so a job counts on the day that it ended. For hours or seconds, sum
-- period_slot_ms of JOBS_TIMELINE instead.
DECLARE since DEFAULT TIMESTAMP_SUB(TIMESTAMP_TRUNC(CURRENT_TIMESTAMP(), DAY), INTERVAL 7 DAY);

WITH held AS (
  SELECT reservation_id, SUM(60 * slots_assigned + period_autoscale_slot_seconds) / 3600 AS slot_hours
  FROM `region-us`.INFORMATION_SCHEMA.RESERVATIONS_TIMELINE
  WHERE period_start >= since
  GROUP BY reservation_id
),
used AS (
  -- A script has no reservation_id, so its children are not counted twice.
  SELECT reservation_id, SUM(total_slot_ms) / 3.6e6 AS slot_hours
  FROM `region-us`.INFORMATION_SCHEMA.JOBS_BY_ORGANIZATION
  WHERE end_time >= since
  GROUP BY reservation_id
)
SELECT
  reservation_id,
  ROUND(held.slot_hours) AS held_slot_hours,
  ROUND(IFNULL(used.slot_hours, 0)) AS used_slot_hours,
  ROUND(100 - 100 * SAFE_DIVIDE(IFNULL(used.slot_hours, 0), held.slot_hours), 1) AS idle_percent
FROM held LEFT JOIN used USING (reservation_id)
ORDER BY idle_percent DESC;
