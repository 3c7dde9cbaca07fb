-- Does the invoice add up? The last week's slot-hours and their list price, by Pacific day.
SELECT day, region, edition, kind, plan, ROUND(SUM(slot_seconds) / 3600, 1) AS slot_hours, ROUND(SUM(cost), 2) AS cost
FROM slotlog_bill(CURRENT_DATE('America/Los_Angeles') - 7, CURRENT_DATE('America/Los_Angeles'), 'day')
GROUP BY ALL
ORDER BY day, region, edition, kind, plan;
