-- Who should be charged for the last 30 days: which projects, users and tools?
SELECT
  project_id,
  user_email,
  (SELECT value FROM UNNEST(labels) WHERE key = 'tool') AS tool,
  COUNT(*) AS jobs,
  ROUND(SUM(IF(reservation_id IS NULL, 0, total_slot_ms)) / 3.6e6) AS reserved_slot_hours,
  ROUND(SUM(IF(reservation_id IS NULL, total_bytes_billed, 0)) / POW(2, 40), 2) AS on_demand_tib
FROM `region-*`.INFORMATION_SCHEMA.JOBS_BY_ORGANIZATION
WHERE creation_time >= TIMESTAMP_SUB(CURRENT_TIMESTAMP(), INTERVAL 30 DAY)
  -- A script repeats its children's totals. A plain != would also drop the jobs with no type.
  AND statement_type IS DISTINCT FROM 'SCRIPT'
GROUP BY ALL
ORDER BY reserved_slot_hours DESC
LIMIT 8;
