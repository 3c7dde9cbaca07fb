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
-- Most periods lie within one point, and become one span. One that crosses points is a span by itself.
spans AS (
  SELECT
    project_id, region, reservation_name, baseline, ceiling,
    DIV(began, @step) AS first_point,
    DIV(ended - 1, @step) AS last_point,
    MIN(began) AS first_micro,
    MAX(slots) AS peak,
    SUM((ended - began) / 3.6e9) AS hours,
    SUM(slots * ((ended - began) / 3.6e9)) AS slot_hours,
    SUM(IF(slots >= ceiling AND ceiling > baseline, ended - began, 0) / 3.6e9) AS hours_at_ceiling
  FROM periods
  WHERE began < ended
  GROUP BY ALL
),
pieces AS (
  SELECT *, IF(first_point = last_point, 1,
    (LEAST(first_micro + hours * 3.6e9, (point + 1) * @step) - GREATEST(first_micro, point * @step)) / 3.6e9 / hours) AS share
  FROM spans, UNNEST(GENERATE_ARRAY(first_point, last_point)) AS point
)
SELECT
  project_id, region, reservation_name, point,
  MAX(baseline) AS baseline,
  MAX(peak) AS slots,
  MAX(ceiling) AS ceiling,
  SUM(share * hours) AS hours,
  IFNULL(SUM(share * hours * baseline), 0) AS baseline_slot_hours,
  IFNULL(SUM(share * slot_hours), 0) AS slot_hours,
  SUM(share * hours_at_ceiling) AS hours_at_ceiling
FROM pieces
GROUP BY ALL
ORDER BY project_id, region, reservation_name, point
