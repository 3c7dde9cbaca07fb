-- Which failovers have there been, in both directions, and how long did they take?
--
-- BigQuery shows a failover only in the region that it went to; `region-*` reads them all. A hard
-- failover never gets an end time, and stays STARTED after it has taken effect.
SELECT
  start_time,
  reservation_name,
  from_location,
  to_location,
  failover_mode,
  CASE
    WHEN failover_mode = 'HARD' THEN 'took effect'
    WHEN state = 'COMPLETED' THEN 'finished'
    ELSE 'under way'
  END AS outcome,
  TIMESTAMP_DIFF(end_time, start_time, SECOND) AS seconds
FROM `region-*`.INFORMATION_SCHEMA.FAILOVER_HISTORY
ORDER BY start_time DESC;
