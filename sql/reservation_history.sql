-- What has happened to one reservation, newest first?
--
--   slotlog sql -f sql/reservation_history.sql --param reservation::my-reservation
SELECT
  change_timestamp,
  action,
  user_email,
  slot_capacity AS baseline,
  autoscale.current_slots AS autoscaled,
  autoscale.max_slots AS autoscale_max
FROM `region-*`.INFORMATION_SCHEMA.RESERVATION_CHANGES
WHERE reservation_name = @reservation
ORDER BY change_timestamp DESC;
