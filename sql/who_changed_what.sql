-- Who last changed a baseline or an autoscaling limit in the US, and from what?
--
-- The autoscaler's steps are told by what changed. `user_email` does not reliably tell them.
SELECT
  change_timestamp,
  reservation_name,
  user_email,
  LAG(slot_capacity) OVER history AS old_baseline,
  slot_capacity AS baseline,
  LAG(autoscale.max_slots) OVER history AS old_autoscale_max,
  autoscale.max_slots AS autoscale_max
FROM `region-us`.INFORMATION_SCHEMA.RESERVATION_CHANGES
QUALIFY action = 'UPDATE'
  AND (old_baseline IS DISTINCT FROM baseline OR old_autoscale_max IS DISTINCT FROM autoscale_max)
WINDOW history AS (PARTITION BY reservation_name ORDER BY change_timestamp)
ORDER BY change_timestamp DESC
LIMIT 8;
