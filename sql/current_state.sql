-- Which reservations exist in the US now, and how large are they?
--
-- Each row is a reservation's whole state, so the newest one tells. Add --as-of for the state at an
-- earlier time.
WITH changes AS (
  SELECT
    *,
    -- An export cut to seconds can tie a DELETE with a CREATE. Whichever came last, the reservation
    -- exists if it was alive before them.
    IFNULL(LAST_VALUE(action) OVER earlier, 'DELETE') != 'DELETE' AS was_alive
  FROM `region-us`.INFORMATION_SCHEMA.RESERVATION_CHANGES
  WINDOW earlier AS (
    PARTITION BY reservation_name ORDER BY UNIX_MICROS(change_timestamp)
    RANGE BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
  )
),
newest AS (
  SELECT *
  FROM changes
  QUALIFY ROW_NUMBER() OVER (
    PARTITION BY reservation_name
    ORDER BY change_timestamp DESC, (action = 'CREATE' AND was_alive) DESC, action = 'DELETE' DESC, action DESC
  ) = 1
)
SELECT
  reservation_name,
  edition,
  slot_capacity AS baseline,
  autoscale.current_slots AS autoscaled,
  (SELECT value FROM UNNEST(labels) WHERE key = 'team') AS team,
  change_timestamp AS since
FROM newest
-- A DELETE row keeps the last settings, so it is dropped after the newest is chosen, not before.
WHERE action != 'DELETE'
ORDER BY reservation_name;
