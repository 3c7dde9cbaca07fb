-- slotlog.failovers: each failover, whichever way it went, and what came of it.
--
-- BigQuery shows one only in the region that it went to. A hard one takes effect at once, and stays
-- STARTED with no end.
SELECT
  project_id,
  reservation_name,
  start_time,
  end_time,
  TIMESTAMP_DIFF(end_time, start_time, SECOND) AS duration_seconds,
  LOWER(from_location) AS from_region,
  region AS to_region,
  failover_mode,
  state,
  CASE
    WHEN failover_mode = 'HARD' THEN 'took effect'
    WHEN state = 'COMPLETED' OR end_time IS NOT NULL THEN 'completed'
    WHEN LEAD(start_time) OVER history IS NOT NULL THEN 'superseded'
    WHEN failover_mode = 'SOFT' THEN 'under way'
  END AS outcome,
  LOWER(original_primary_location) AS original_region
FROM slotlog.failover_history
-- Reservations that were created in different regions may have one name.
WINDOW history AS (
  PARTITION BY project_id, reservation_name, LOWER(original_primary_location)
  ORDER BY start_time, failover_mode DESC
);
