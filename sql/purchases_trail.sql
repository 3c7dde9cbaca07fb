-- Who bought, changed or removed a commitment or an assignment?
SELECT
  change_timestamp, region, user_email, action,
  FORMAT('%d slots, %s', slot_count, commitment_plan) AS what
FROM slotlog.capacity_commitment_changes
UNION ALL
SELECT
  change_timestamp, region, user_email, action,
  FORMAT('%s jobs of %s on %s', job_type, assignee_id, reservation_name)
FROM slotlog.assignment_changes
ORDER BY change_timestamp DESC;
