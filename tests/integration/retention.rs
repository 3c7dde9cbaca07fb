//! What a view shows: retention, as-of, and regions.

use serde_json::Value;
use slotlog::{Catalog, Retention, Store};

use crate::support::{change, failover, host, import, query, store_of, time};

const ACTIONS: &str = "SELECT action FROM p.\"region-us\".reservation_changes";
const FAILOVERS: &str = "SELECT state, end_time FROM p.\"region-us\".failover_history";

async fn as_of(store: &Store, at: &str, sql: &str) -> Vec<String> {
    query(&host(&Catalog::new(store).with_as_of(time(at))), sql).await
}

fn life(created: &str, deleted: &str) -> [Value; 3] {
    let at = |action, day, hour| change("r", action, &format!("{day} {hour}:00:00"));
    [at("CREATE", created, "00"), at("UPDATE", created, "12"), at("DELETE", deleted, "00")]
}

#[tokio::test]
async fn a_life_leaves_whole_once_its_delete_is_more_than_41_days_old() {
    let store = store_of(&life("2020-01-01", "2026-01-01")).await;
    assert_eq!(
        as_of(&store, "2026-02-11T00:00:00Z", ACTIONS).await,
        ["CREATE", "UPDATE", "DELETE"]
    );
    assert!(as_of(&store, "2026-02-11T00:00:00.000001Z", ACTIONS).await.is_empty());

    let later = "2030-01-01T00:00:00Z";
    assert_eq!(
        as_of(&store, later, "SELECT count(*) FROM slotlog.reservation_changes").await,
        ["3"]
    );
    let lifted = Catalog::new(&store).with_as_of(time(later)).with_retention(Retention::Off);
    assert_eq!(query(&host(&lifted), ACTIONS).await.len(), 3);
}

#[tokio::test]
async fn each_life_of_a_reused_name_leaves_on_its_own_day() {
    let mut rows = [life("2025-01-01", "2026-01-01"), life("2026-01-02", "2026-01-10")].concat();
    rows.push(change("r", "CREATE", "2026-01-10 00:00:00"));
    for block_rows in [1, 2, 100] {
        let store = Store::in_memory().with_block_rows(block_rows);
        import(&store, &rows).await;
        assert_eq!(as_of(&store, "2026-02-11T00:00:00Z", ACTIONS).await.len(), 7);
        assert_eq!(
            as_of(&store, "2026-02-12T00:00:00Z", ACTIONS).await,
            ["CREATE", "UPDATE", "DELETE", "CREATE"]
        );
        // The CREATE that ties with the last DELETE begins a life that never ends.
        assert_eq!(as_of(&store, "2036-01-01T00:00:00Z", ACTIONS).await, ["CREATE"]);
        let totals =
            "SELECT count(*), min(change_timestamp) FROM p.\"region-us\".reservation_changes";
        assert_eq!(as_of(&store, "2026-02-12T00:00:00Z", totals).await, ["4|2026-01-02T00:00:00Z"]);
    }
}

#[tokio::test]
async fn a_filter_on_time_does_not_bring_back_an_expired_life() {
    let store = store_of(&life("2020-01-01", "2026-01-01")).await;
    let sql = format!("{ACTIONS} WHERE change_timestamp < '2021-01-01'");
    assert!(as_of(&store, "2027-01-01T00:00:00Z", &sql).await.is_empty());
}

#[tokio::test]
async fn as_of_hides_later_rows() {
    let store = store_of(&life("2020-01-01", "2026-01-01")).await;
    assert_eq!(as_of(&store, "2020-01-01T11:59:59.999999Z", ACTIONS).await, ["CREATE"]);
    assert_eq!(as_of(&store, "2020-01-01T12:00:00Z", ACTIONS).await, ["CREATE", "UPDATE"]);
}

#[tokio::test]
async fn a_failover_leaves_once_its_start_is_more_than_180_days_old() {
    let store =
        store_of(&[failover("SOFT", "2026-01-01 00:00:00", Some("2026-01-02 00:00:00"))]).await;
    assert_eq!(as_of(&store, "2026-06-30T00:00:00Z", FAILOVERS).await.len(), 1);
    assert!(as_of(&store, "2026-06-30T00:00:00.000001Z", FAILOVERS).await.is_empty());
}

#[tokio::test]
async fn a_soft_failover_that_ended_later_was_still_under_way() {
    let store =
        store_of(&[failover("SOFT", "2026-01-01 00:00:00", Some("2026-01-01 00:10:00"))]).await;
    assert_eq!(as_of(&store, "2026-01-01T00:09:59Z", FAILOVERS).await, ["STARTED|NULL"]);
    assert_eq!(
        as_of(&store, "2026-01-01T00:10:00Z", FAILOVERS).await,
        ["COMPLETED|2026-01-01T00:10:00Z"]
    );
    for (filter, rows) in [
        ("state = 'COMPLETED'", 0),
        ("state = 'STARTED'", 1),
        ("end_time IS NULL", 1),
        ("end_time > start_time", 0),
    ] {
        assert_eq!(
            as_of(&store, "2026-01-01T00:05:00Z", &format!("{FAILOVERS} WHERE {filter}"))
                .await
                .len(),
            rows,
            "{filter}"
        );
    }
}

#[tokio::test]
async fn a_failover_shows_only_in_the_region_that_it_went_to() {
    let to_eu = crate::support::with(
        failover("HARD", "2026-01-01 00:00:00", None),
        serde_json::json!({"to_location": "EU"}),
    );
    let store = store_of(&[to_eu]).await;
    for (region, rows) in [("us", "0"), ("eu", "1"), ("*", "1")] {
        let sql = format!("SELECT count(*) FROM p.\"region-{region}\".failover_history");
        assert_eq!(as_of(&store, "2026-02-01T00:00:00Z", &sql).await, [rows]);
    }
}
