-- How many autoscaled slot-hours did each US reservation hold in the last 30 days?
--
-- A row's slots last until the next row. Rows before the window are needed too, since the last of
-- them says what was held when it began; and DELETE rows, since they end the last period.
DECLARE window_start DEFAULT TIMESTAMP_SUB(CURRENT_TIMESTAMP(), INTERVAL 30 DAY);

WITH periods AS (
  SELECT
    reservation_name,
    IF(action = 'DELETE', 0, autoscale.current_slots) AS slots,
    GREATEST(change_timestamp, window_start) AS held_from,
    LEAD(change_timestamp, 1, CURRENT_TIMESTAMP()) OVER history AS held_until
  FROM `region-us`.INFORMATION_SCHEMA.RESERVATION_CHANGES
  WINDOW history AS (PARTITION BY reservation_name ORDER BY change_timestamp)
)
SELECT
  reservation_name,
  ROUND(SUM(slots * TIMESTAMP_DIFF(held_until, held_from, SECOND)) / 3600, 1) AS slot_hours,
  MAX(slots) AS peak_slots
FROM periods
WHERE held_until > held_from
GROUP BY reservation_name
ORDER BY slot_hours DESC;
