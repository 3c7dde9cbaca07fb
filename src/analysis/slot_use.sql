-- The slot-milliseconds that each project used of each reservation, in each @step microseconds from
-- @start until @end.
--
-- A job's seconds are taken from its timeline if that is whole or all there is. Otherwise its total
-- is spread evenly over its run. A script repeats its children's use, and is left out.
WITH seconds AS (
  SELECT
    project_id, job_id, reservation_id, edition,
    IF(UNIX_MICROS(period_start) BETWEEN @start AND @end - 1, DIV(UNIX_MICROS(period_start) - @start, @step), NULL) AS point,
    SUM(period_slot_ms) AS slot_ms
  FROM slotlog.jobs_timeline
  WHERE period_start BETWEEN TIMESTAMP_MICROS(@start) - INTERVAL 1 DAY AND TIMESTAMP_MICROS(@end) + INTERVAL 1 DAY
    AND statement_type IS DISTINCT FROM 'SCRIPT' AND reservation_id IS NOT NULL
  GROUP BY ALL
),
jobs AS (
  SELECT
    project_id, job_id, reservation_id, edition, total_slot_ms,
    UNIX_MICROS(IFNULL(start_time, creation_time)) AS began,
    GREATEST(UNIX_MICROS(COALESCE(end_time, start_time, creation_time)), UNIX_MICROS(IFNULL(start_time, creation_time)) + 1) AS ended
  FROM slotlog.jobs
  WHERE creation_time < TIMESTAMP_MICROS(@end) AND IFNULL(end_time, creation_time) >= TIMESTAMP_MICROS(@start)
    AND statement_type IS DISTINCT FROM 'SCRIPT' AND reservation_id IS NOT NULL AND total_slot_ms > 0
),
untraced AS (
  SELECT jobs.*
  FROM jobs
  LEFT JOIN (SELECT project_id, job_id, SUM(slot_ms) AS traced FROM seconds GROUP BY ALL) USING (project_id, job_id)
  WHERE IFNULL(traced, 0) < 0.99 * total_slot_ms AND began < @end AND ended > @start
),
shares AS (
  SELECT
    project_id, reservation_id, edition, point,
    total_slot_ms * ((LEAST(ended, @end, @start + (point + 1) * @step) - GREATEST(began, @start + point * @step)) / (ended - began)) AS slot_ms
  FROM untraced,
    UNNEST(GENERATE_ARRAY(DIV(GREATEST(began, @start) - @start, @step), DIV(LEAST(ended, @end) - 1 - @start, @step))) AS point
  UNION ALL
  SELECT project_id, seconds.reservation_id, seconds.edition, point, slot_ms
  FROM seconds LEFT JOIN untraced USING (project_id, job_id)
  WHERE point IS NOT NULL AND untraced.began IS NULL
)
SELECT project_id, LOWER(reservation_id) AS reservation_id, edition, point, IFNULL(SUM(slot_ms), 0) AS slot_ms
FROM shares
GROUP BY ALL
