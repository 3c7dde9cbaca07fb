-- Does the invoice add up? The last week's slot-hours in the US, by Pacific day.
WITH minutes AS (
  SELECT
    period_start,
    SUM(slots_assigned) AS baseline,
    SUM(period_autoscale_slot_seconds) AS autoscale_slot_seconds
  FROM `region-us`.INFORMATION_SCHEMA.RESERVATIONS_TIMELINE
  WHERE DATE(period_start, 'America/Los_Angeles') >= CURRENT_DATE('America/Los_Angeles') - 7
  GROUP BY period_start
)
SELECT
  DATE(period_start, 'America/Los_Angeles') AS day,
  SUM(baseline) / 60 AS baseline_slot_hours,
  SUM(autoscale_slot_seconds) / 3600 AS autoscale_slot_hours
FROM minutes
GROUP BY day
ORDER BY day;
