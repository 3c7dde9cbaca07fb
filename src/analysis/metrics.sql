-- Each sample of each metric. A standby's baseline shows in its own region, as it does in quotas.
WITH reservations AS (
  SELECT
    TO_JSON_STRING(STRUCT(project_id, region AS location, reservation_name AS reservation, edition)) AS labels,
    slot_capacity, autoscale.current_slots, ceiling
  FROM slotlog.reservation_periods
  WHERE valid_to IS NULL
),
vanished_commitments AS (
  SELECT project_id, region, gone.object AS capacity_commitment_id, MAX(gone.time) AS gone_at
  FROM slotlog.pulls, UNNEST(vanished) AS gone
  WHERE view_name = 'CAPACITY_COMMITMENT_CHANGES'
  GROUP BY ALL
),
commitments AS (
  SELECT *
  FROM slotlog.capacity_commitment_changes
  QUALIFY LEAD(change_timestamp) OVER history IS NULL AND action != 'DELETE' AND IFNULL(state, 'ACTIVE') = 'ACTIVE'
  WINDOW history AS (PARTITION BY project_id, region, capacity_commitment_id ORDER BY change_timestamp)
),
samples AS (
  SELECT metric, labels, value
  FROM reservations, UNNEST([
    STRUCT('bigquery_slots_assigned' AS metric, slot_capacity AS value),
    ('bigquery_slots_autoscaled', current_slots),
    ('bigquery_slots_max_assigned', IFNULL(ceiling, IF(current_slots IS NULL, slot_capacity, NULL)))
  ])
  UNION ALL
  SELECT
    'bigquery_slots_capacity_committed',
    TO_JSON_STRING(STRUCT(project_id, region AS location, capacity_commitment_id AS commitment, commitment_plan AS plan, edition)),
    slot_count
  FROM commitments
  LEFT JOIN vanished_commitments USING (project_id, region, capacity_commitment_id)
  WHERE gone_at IS NULL OR gone_at <= change_timestamp
  UNION ALL
  SELECT
    'slotlog_data_age_seconds',
    TO_JSON_STRING(STRUCT(project_id, region AS location, view_name AS view)),
    GREATEST(0, TIMESTAMP_DIFF(CURRENT_TIMESTAMP(), time, SECOND))
  FROM slotlog.pulls
)
SELECT * FROM samples WHERE value IS NOT NULL ORDER BY metric, labels
