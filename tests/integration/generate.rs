//! A generated history is one that could have happened.

use slotlog::views::RESERVATION_CHANGES;
use slotlog::{Catalog, Generator, Import, Store};

use crate::support::{host, query, time};

#[tokio::test]
async fn a_history_keeps_bigquerys_rules() {
    for (rows, days) in [(20_000, 365), (20_000, 9)] {
        let store = Store::in_memory();
        let generator = Generator::new(rows)
            .with_days(days)
            .with_seed(7)
            .with_end(time("2026-03-01T00:00:00Z"));
        generator.add_to(Import::new(&store)).await.unwrap().commit().await.unwrap();
        let context = host(&Catalog::new(&store));
        let view = "CREATE VIEW steps AS SELECT *, autoscale['current_slots'] AS slots, \
            lag(autoscale['current_slots']) OVER w AS slots_before, lag(action) OVER w AS action_before, \
            CAST(change_timestamp AS BIGINT) - lag(CAST(change_timestamp AS BIGINT)) OVER w AS gap \
            FROM slotlog.reservation_changes WINDOW w AS (PARTITION BY project_id, reservation_name ORDER BY change_timestamp)";
        query(&context, view).await;
        assert_eq!(query(&context, "SELECT count(*) FROM steps").await, [rows.to_string()]);
        for broken in [
            "slots % 50 <> 0 OR slots < 0 OR slots > coalesce(max_slots - slot_capacity, autoscale['max_slots'])",
            "slots < slots_before AND gap < 60000000",
            "user_email = 'google' AND slots IS NOT DISTINCT FROM slots_before",
            "(action = 'CREATE') <> (coalesce(action_before, 'DELETE') = 'DELETE')",
            "scaling_mode = 'IDLE_SLOTS_ONLY' AND autoscale IS NOT NULL",
            "edition = 'STANDARD' AND (slot_capacity > 0 OR autoscale['max_slots'] > 1600)",
            "change_timestamp > '2026-03-01'",
        ] {
            assert_eq!(
                query(&context, &format!("SELECT count(*) FROM steps WHERE {broken}")).await,
                ["0"],
                "{broken}"
            );
        }
        if days < 365 {
            continue;
        }
        let variety = "SELECT count(DISTINCT project_id), count(DISTINCT region), count(DISTINCT scaling_mode), \
            bool_or(action_before = 'DELETE'), count(*) FILTER (WHERE user_email <> 'google') < 400 FROM steps";
        assert_eq!(query(&context, variety).await, ["3|5|3|true|true"]);
        let rhythm = "SELECT avg(slots) FILTER (WHERE date_part('hour', change_timestamp) = 20) \
            > 3 * avg(slots) FILTER (WHERE date_part('hour', change_timestamp) = 8) FROM steps WHERE region = 'us'";
        assert_eq!(query(&context, rhythm).await, ["true"]);
        let failovers = "SELECT count(DISTINCT failover_mode), count(*) - count(action) FROM slotlog.failover_history f \
            LEFT JOIN steps s ON s.reservation_name = f.reservation_name AND change_timestamp = coalesce(end_time, start_time) \
            AND primary_location = to_location AND secondary_location = from_location";
        assert_eq!(query(&context, failovers).await, ["2|0"]);
    }
}

#[test]
fn the_seed_decides_the_rows_and_their_count_is_exact() {
    let batches = |rows, seed| {
        let generator = Generator::new(rows).with_seed(seed).with_end(time("2026-03-01T00:00:00Z"));
        Vec::from_iter(generator.batches(&RESERVATION_CHANGES).unwrap())
    };
    assert_eq!(batches(500, 1), batches(500, 1));
    assert_ne!(batches(500, 1), batches(500, 2));
    for rows in 0..40 {
        assert_eq!(
            batches(rows, rows).iter().map(|batch| batch.num_rows() as u64).sum::<u64>(),
            rows
        );
    }
}
