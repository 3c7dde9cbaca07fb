-- Each reservation's peaks and totals, in each @step microseconds from @start until @end.
WITH periods AS (
  SELECT
    project_id, region, reservation_name, ceiling,
    slot_capacity AS baseline,
    slot_capacity + IFNULL(autoscale.current_slots, 0) AS slots,
    GREATEST(UNIX_MICROS(valid_from), @start) - @start AS began,
    LEAST(IFNULL(UNIX_MICROS(valid_to), @end), @end) - @start AS ended
  FROM slotlog.reservation_periods
),
pieces AS (
  SELECT *, (LEAST(ended, (point + 1) * @step) - GREATEST(began, point * @step)) / 3.6e9 AS hours
  FROM periods, UNNEST(GENERATE_ARRAY(DIV(began, @step), DIV(ended - 1, @step))) AS point
  WHERE began < ended
)
SELECT
  project_id, region, reservation_name, point,
  MAX(baseline) AS baseline,
  MAX(slots) AS slots,
  MAX(ceiling) AS ceiling,
  SUM(hours) AS hours,
  IFNULL(SUM(baseline * hours), 0) AS baseline_slot_hours,
  IFNULL(SUM(slots * hours), 0) AS slot_hours,
  SUM(IF(slots >= ceiling AND ceiling > baseline, hours, 0)) AS hours_at_ceiling
FROM pieces
GROUP BY ALL
ORDER BY project_id, region, reservation_name, point
