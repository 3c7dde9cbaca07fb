-- slotlog.history_gaps: signs that rows are missing or doubtful.
WITH changes AS (
  SELECT
    'RESERVATION_CHANGES' AS view_name, project_id, region, reservation_name AS object, change_timestamp, action,
    LAG(action = 'DELETE', 1, TRUE) OVER history AS was_absent,
    action = 'UPDATE' AND LAG(action = 'UPDATE') OVER history AND LAG(change_timestamp) OVER history = change_timestamp AS is_tied
  FROM slotlog.reservation_changes
  WINDOW history AS (PARTITION BY project_id, region, reservation_name ORDER BY change_timestamp)
  UNION ALL
  SELECT
    'CAPACITY_COMMITMENT_CHANGES', project_id, region, capacity_commitment_id, change_timestamp, action,
    LAG(action = 'DELETE', 1, TRUE) OVER history,
    action = 'UPDATE' AND LAG(action = 'UPDATE') OVER history AND LAG(change_timestamp) OVER history = change_timestamp
  FROM slotlog.capacity_commitment_changes
  WINDOW history AS (PARTITION BY project_id, region, capacity_commitment_id ORDER BY change_timestamp)
  UNION ALL
  SELECT
    'ASSIGNMENT_CHANGES', project_id, region, assignment_id, change_timestamp, action,
    LAG(action = 'DELETE', 1, TRUE) OVER history,
    action = 'UPDATE' AND LAG(action = 'UPDATE') OVER history AND LAG(change_timestamp) OVER history = change_timestamp
  FROM slotlog.assignment_changes
  WINDOW history AS (PARTITION BY project_id, region, assignment_id ORDER BY change_timestamp)
),
failovers AS (
  SELECT
    *,
    LAG(IF(outcome = 'superseded', NULL, to_region)) OVER history AS primary_before,
    failover_mode = 'HARD' AND (end_time IS NOT NULL OR state = 'COMPLETED')
      OR (state = 'COMPLETED') != (end_time IS NOT NULL) OR end_time < start_time OR from_region = to_region
      AS is_contradictory
  FROM slotlog.failovers
  WINDOW history AS (
    PARTITION BY project_id, reservation_name, original_region ORDER BY start_time, failover_mode DESC
  )
),
-- What each successful call should have left a row of, within a minute or so.
calls AS (
  SELECT
    *,
    CASE
      WHEN method = 'FailoverReservation' THEN 'FAILOVER_HISTORY'
      WHEN object_type = 'reservation' THEN 'RESERVATION_CHANGES'
      WHEN object_type = 'commitment' THEN 'CAPACITY_COMMITMENT_CHANGES'
      WHEN object_type = 'assignment' THEN 'ASSIGNMENT_CHANGES'
    END AS view_name
  FROM slotlog.audit_log
  WHERE outcome = 'OK' AND object IS NOT NULL
),
-- An UPDATE of a reservation may be the autoscaler's, unless it is an edit or names the caller.
effects AS (
  SELECT 'RESERVATION_CHANGES' AS view_name, project_id, region, reservation_name AS object, change_timestamp AS made
  FROM slotlog.reservation_changes
  WHERE action != 'UPDATE' OR user_email IN (SELECT caller FROM calls)
  UNION ALL
  SELECT 'RESERVATION_CHANGES', project_id, region, reservation_name, change_timestamp FROM slotlog.reservation_edits
  UNION ALL
  SELECT 'FAILOVER_HISTORY', project_id, region, reservation_name, start_time FROM slotlog.failover_history
  UNION ALL
  SELECT 'CAPACITY_COMMITMENT_CHANGES', project_id, region, capacity_commitment_id, change_timestamp
  FROM slotlog.capacity_commitment_changes
  UNION ALL
  SELECT 'ASSIGNMENT_CHANGES', project_id, region, assignment_id, change_timestamp FROM slotlog.assignment_changes
)
SELECT
  change_timestamp AS time, project_id, region, view_name, object,
  CASE WHEN action = 'CREATE' THEN 'no DELETE' WHEN was_absent THEN 'no CREATE' ELSE 'tied UPDATEs' END AS kind,
  CASE
    WHEN action = 'CREATE' THEN 'It was created while it existed'
    WHEN was_absent THEN action || ' of what did not exist, so its earlier slots are unknown'
    ELSE 'Their order is unknown; an export with finer times would tell'
  END AS detail
FROM changes
WHERE (action = 'CREATE') != was_absent OR is_tied
UNION ALL
SELECT gone.time, project_id, region, view_name, gone.object, 'vanished',
  'A whole pull lacked it, so it was deleted unseen at some time before'
FROM slotlog.pulls, UNNEST(vanished) AS gone
UNION ALL
SELECT lapse.end_time, project_id, region, view_name, NULL, 'lapse',
  FORMAT('Nothing was pulled from %t on, for longer than BigQuery keeps rows', DATE(lapse.start_time))
FROM slotlog.pulls, UNNEST(lapses) AS lapse
UNION ALL
SELECT start_time, project_id, to_region, 'FAILOVER_HISTORY', reservation_name,
  IF(is_contradictory, 'contradictory failover', 'missing failover'),
  IF(is_contradictory, 'Its mode, state, times and regions do not agree',
     FORMAT('It left %s, but the one before went to %s', from_region, primary_before))
FROM failovers
WHERE is_contradictory OR from_region != primary_before
UNION ALL
SELECT ANY_VALUE(time), project_id, region, view_name, object, 'call without change',
  ANY_VALUE(method) || ' succeeded, and no row shows it'
FROM calls LEFT JOIN effects USING (view_name, project_id, region, object)
WHERE view_name IS NOT NULL
GROUP BY insert_id, project_id, region, view_name, object
HAVING COUNTIF(ABS(TIMESTAMP_DIFF(made, time, SECOND)) <= 90) = 0;
