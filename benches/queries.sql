-- history
SELECT * EXCEPT (region, time_unit, extra) FROM slotlog.reservation_changes
WHERE reservation_name = @name ORDER BY change_timestamp DESC;

-- newest_100
SELECT * EXCEPT (region, time_unit, extra) FROM slotlog.reservation_changes
ORDER BY change_timestamp DESC LIMIT 100;

-- one_day
SELECT reservation_name, COUNT(*), MAX(autoscale.current_slots) FROM slotlog.reservation_changes
WHERE change_timestamp >= '2026-06-01' AND change_timestamp < '2026-06-02' GROUP BY 1;

-- state_at
SELECT reservation_name, change_timestamp, slot_capacity, autoscale.current_slots
FROM slotlog.reservation_changes WHERE change_timestamp <= '2026-09-01'
QUALIFY ROW_NUMBER() OVER (PARTITION BY reservation_name ORDER BY change_timestamp DESC) = 1;

-- slot_time
SELECT reservation_name, SUM(slots * TIMESTAMP_DIFF(change_timestamp, since, MICROSECOND)) FROM (
  SELECT reservation_name, change_timestamp,
    LAG(change_timestamp) OVER history AS since, LAG(autoscale.current_slots) OVER history AS slots
  FROM slotlog.reservation_changes
  WINDOW history AS (PARTITION BY reservation_name ORDER BY change_timestamp)
) GROUP BY 1;

-- daily_peak
SELECT reservation_name, DATE(change_timestamp), MAX(slot_capacity + autoscale.current_slots)
FROM slotlog.reservation_changes GROUP BY 1, 2;

-- one_person
SELECT change_timestamp, reservation_name, action, slot_capacity FROM slotlog.reservation_changes
WHERE user_email = 'finops@example.com' ORDER BY change_timestamp;

-- one_label
SELECT label.value, COUNT(*), SUM(autoscale.current_slots)
FROM slotlog.reservation_changes, UNNEST(labels) AS label WHERE label.key = 'team' GROUP BY 1;

-- one_group
SELECT reservation_name, COUNT(*), MAX(autoscale.current_slots) FROM slotlog.reservation_changes
WHERE 'prod-group' IN UNNEST(reservation_group_path) GROUP BY 1;

-- near_ceiling
SELECT reservation_name, COUNT(*) FROM slotlog.reservation_changes
WHERE autoscale.current_slots >= 0.9 * autoscale.max_slots GROUP BY 1;
