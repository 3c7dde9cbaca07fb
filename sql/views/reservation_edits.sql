-- slotlog.reservation_edits: each setting that an UPDATE changed.
--
-- The autoscaler changes only autoscale.current_slots, which is not among these.
WITH states AS (
  SELECT
    project_id, region, reservation_name, change_timestamp, action, user_email,
    TO_JSON_STRING([
      CAST(slot_capacity AS STRING), CAST(autoscale.max_slots AS STRING), CAST(max_slots AS STRING),
      scaling_mode, edition, CAST(ignore_idle_slots AS STRING), CAST(target_job_concurrency AS STRING),
      primary_location, secondary_location,
      NULLIF(TO_JSON_STRING(labels), '[]'), NULLIF(TO_JSON_STRING(reservation_group_path), '[]'),
      CAST(scheduling_policy.max_slots AS STRING), CAST(scheduling_policy.concurrency AS STRING),
      -- BigQuery always fills these, so they differ only between exports with different columns.
      FORMAT('%t', [project_number IS NULL, slot_capacity IS NULL, ignore_idle_slots IS NULL,
                    edition IS NULL, target_job_concurrency IS NULL])
    ]) AS settings
  FROM slotlog.reservation_changes
),
updates AS (
  SELECT *, LAG(IF(action = 'DELETE', NULL, settings)) OVER history AS earlier
  FROM states
  QUALIFY action = 'UPDATE' AND earlier != settings
  WINDOW history AS (PARTITION BY project_id, region, reservation_name ORDER BY change_timestamp)
),
pairs AS (
  SELECT *, JSON_VALUE_ARRAY(earlier) AS old_values, JSON_VALUE_ARRAY(settings) AS new_values
  FROM updates
)
SELECT
  change_timestamp, project_id, region, reservation_name, user_email, setting,
  old_values[place] AS old_value,
  new_values[place] AS new_value
FROM pairs, UNNEST([
  'slot_capacity', 'autoscale.max_slots', 'max_slots', 'scaling_mode', 'edition', 'ignore_idle_slots',
  'target_job_concurrency', 'primary_location', 'secondary_location', 'labels',
  'reservation_group_path', 'scheduling_policy.max_slots', 'scheduling_policy.concurrency'
]) AS setting WITH OFFSET AS place
-- A value that comes or goes with a change of export is no edit.
WHERE IF(ARRAY_LAST(old_values) = ARRAY_LAST(new_values),
         old_values[place] IS DISTINCT FROM new_values[place],
         old_values[place] != new_values[place]);
