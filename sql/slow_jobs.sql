-- Why were the longest US jobs of the last day slow: had they too few slots, or too much company?
WITH seconds AS (
  SELECT
    job_id, project_id, reservation_id, period_start, period_slot_ms, period_estimated_runnable_units,
    COUNT(*) OVER same_second AS jobs,
    SUM(period_slot_ms) OVER same_second AS all_slot_ms
  FROM `region-us`.INFORMATION_SCHEMA.JOBS_TIMELINE_BY_ORGANIZATION
  WHERE period_start >= TIMESTAMP_SUB(CURRENT_TIMESTAMP(), INTERVAL 1 DAY) AND reservation_id IS NOT NULL
  WINDOW same_second AS (PARTITION BY reservation_id, period_start)
),
capacity AS (
  SELECT
    reservation_id,
    period_start AS minute,
    slots_assigned + period_autoscale_slot_seconds / 60 AS slots,
    IFNULL(max_slots, slots_assigned + autoscale.max_slots) AS ceiling
  FROM `region-us`.INFORMATION_SCHEMA.RESERVATIONS_TIMELINE
  WHERE period_start >= TIMESTAMP_SUB(CURRENT_TIMESTAMP(), INTERVAL 25 HOUR)
)
SELECT
  project_id,
  job_id,
  COUNT(*) AS duration_seconds,
  ROUND(AVG(period_slot_ms) / 1000) AS own_slots,
  ROUND(AVG(period_estimated_runnable_units)) AS waiting_units,
  ROUND(AVG(jobs), 1) AS jobs_at_once,
  ROUND(AVG(all_slot_ms) / 1000) AS slots_in_use,
  ROUND(AVG(slots)) AS slots_held,
  MAX(ceiling) AS ceiling
FROM seconds
JOIN capacity ON seconds.reservation_id = capacity.reservation_id AND TIMESTAMP_TRUNC(period_start, MINUTE) = minute
GROUP BY project_id, job_id
ORDER BY duration_seconds DESC, job_id
LIMIT 5;
