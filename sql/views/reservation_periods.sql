-- slotlog.reservation_periods: each state of each reservation, and when it held.
--
-- A window over one reservation's rows by time sees tied rows in the order of its lives. A DELETE
-- ends the last period, so it is dropped after LEAD has seen it, not before. The table also ends
-- a period when its reservation vanishes, which slotlog.pulls tells.
SELECT
  project_id,
  region,
  reservation_name,
  change_timestamp AS valid_from,
  LEAD(change_timestamp) OVER history AS valid_to,
  COALESCE(NULLIF(max_slots, 0), slot_capacity + autoscale.max_slots) AS ceiling,
  * EXCEPT (change_timestamp, project_id, reservation_name, region, time_unit, extra)
FROM slotlog.reservation_changes
QUALIFY action != 'DELETE' AND valid_to IS DISTINCT FROM valid_from
WINDOW history AS (PARTITION BY project_id, region, reservation_name ORDER BY change_timestamp);
