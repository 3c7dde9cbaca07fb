-- The first row's time and the last pull's.
SELECT
  MIN(time) AS first,
  (SELECT LEAST(MAX(time), CURRENT_TIMESTAMP()) FROM slotlog.pulls WHERE IFNULL(region = @location, TRUE)) AS last
FROM (
  SELECT MIN(change_timestamp) AS time FROM slotlog.reservation_changes WHERE IFNULL(region = @location, TRUE)
  UNION ALL
  SELECT MIN(change_timestamp) FROM slotlog.capacity_commitment_changes WHERE IFNULL(region = @location, TRUE)
  UNION ALL
  SELECT MIN(start_time) FROM slotlog.failover_history WHERE IFNULL(region = @location, TRUE)
)
