-- Which reservations exist in the US now, and how large are they?
--
-- Each row is a reservation's whole state, so the one that no other follows tells. Add --as-of for
-- the state at an earlier time.
SELECT
  reservation_name,
  edition,
  slot_capacity AS baseline,
  autoscale.current_slots AS autoscaled,
  (SELECT value FROM UNNEST(labels) WHERE key = 'team') AS team,
  change_timestamp AS since
FROM `region-us`.INFORMATION_SCHEMA.RESERVATION_CHANGES
-- A DELETE row keeps the last settings, so it is dropped after the newest is chosen, not before.
QUALIFY LEAD(change_timestamp) OVER history IS NULL AND action != 'DELETE'
-- An export cut to seconds can tie a DELETE with a CREATE. This window has them in their true order.
WINDOW history AS (PARTITION BY reservation_name ORDER BY change_timestamp)
ORDER BY reservation_name;
