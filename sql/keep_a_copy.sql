-- How do I keep or share the history, with what BigQuery has forgotten?
--
--   slotlog sql -f sql/keep_a_copy.sql --format parquet > changes.parquet
--
-- The archive has every project and region, and no retention. The copy imports again. This one
-- leaves out who made each change.
SELECT * EXCEPT (user_email)
FROM slotlog.reservation_changes;
