-- The bill's algorithm in DuckDB's SQL, for a history in which no object changes its edition or plan.
-- Milliseconds are cut, as UNIX_MILLIS does; epoch_ms would round them.
WITH reservations AS (
  SELECT project_id, region, reservation_name AS name, edition, change_timestamp,
    if(action = 'DELETE', 0, slot_capacity) AS baseline,
    if(action = 'DELETE', 0, coalesce(autoscale.current_slots, 0)) AS autoscaled
  FROM reservation_changes
),
-- A reservation that is made again may have another edition, but its DELETE has left it at zero.
deltas AS (
  SELECT project_id, region, edition, change_timestamp,
    baseline - lag(baseline, 1, 0) OVER history AS baseline,
    autoscaled - lag(autoscaled, 1, 0) OVER history AS autoscaled,
    0 AS committed
  FROM reservations
  WINDOW history AS (PARTITION BY project_id, region, name ORDER BY change_timestamp)
  UNION ALL
  SELECT project_id, region, edition, change_timestamp, 0, 0, slot_count FROM capacity_commitment_changes
),
segments AS (
  SELECT project_id, region, edition,
    sum(baseline) OVER so_far AS baseline,
    sum(autoscaled) OVER so_far AS autoscaled,
    sum(committed) OVER so_far AS committed,
    (epoch_us(lead(change_timestamp, 1, TIMESTAMP '2027-01-01') OVER so_far) // 1000 - epoch_us(change_timestamp) // 1000 + 999) // 1000 AS seconds
  FROM deltas
  WINDOW so_far AS (PARTITION BY project_id, region, edition ORDER BY change_timestamp ROWS UNBOUNDED PRECEDING)
),
uncommitted AS (
  SELECT project_id, region, edition,
    sum(greatest(baseline - committed, 0) * seconds)::BIGINT AS baseline,
    sum(autoscaled * seconds)::BIGINT AS autoscale
  FROM segments GROUP BY ALL
),
plans AS (
  SELECT project_id, region, edition, sum(slot_count) OVER so_far
    * ((epoch_us(lead(change_timestamp, 1, TIMESTAMP '2027-01-01') OVER so_far) // 1000 - epoch_us(change_timestamp) // 1000 + 999) // 1000) AS slot_seconds
  FROM capacity_commitment_changes
  WINDOW so_far AS (PARTITION BY project_id, region, edition, commitment_plan ORDER BY change_timestamp ROWS UNBOUNDED PRECEDING)
)
SELECT * FROM (UNPIVOT uncommitted ON baseline, autoscale INTO NAME kind VALUE slot_seconds) WHERE slot_seconds > 0
UNION ALL
SELECT project_id, region, edition, 'committed', sum(slot_seconds)::BIGINT FROM plans GROUP BY ALL
