//! The providers in someone else's `SessionContext`.

use datafusion::prelude::{SessionConfig, SessionContext};
use serde_json::json;
use slotlog::views::{Autoscale, ReservationChange};
use slotlog::{Catalog, Import, Store};

use crate::support::{
    assert_contains, change, host, import, lines, query, store_of, time, try_query, with,
};

#[tokio::test]
async fn the_host_keeps_its_tables_settings_and_meanings() {
    let context = SessionContext::new_with_config(
        SessionConfig::new().with_information_schema(true).with_batch_size(77),
    );
    query(&context, "CREATE TABLE owners AS VALUES ('r', 'finance')").await;
    let store = store_of(&[change("r", "CREATE", "2026-01-01 00:00:00")]).await;
    Catalog::new(&store).register(&context).unwrap();

    let join = "SELECT column2, action FROM owners JOIN p.\"region-us\".reservation_changes ON column1 = reservation_name";
    assert_eq!(query(&context, join).await, ["finance|CREATE"]);
    assert_eq!(query(&context, "SELECT 7 / 2").await, ["3"]);
    assert_eq!(context.state().config().batch_size(), 77);
    query(&context, "CREATE DATABASE mine").await;
    let listing = "SELECT DISTINCT table_catalog, table_schema FROM information_schema.columns \
                   WHERE column_name = 'change_timestamp' ORDER BY 1, 2";
    assert_eq!(query(&context, listing).await, ["datafusion|slotlog", "p|region-*", "p|region-us"]);
}

#[tokio::test]
async fn columns_have_their_documented_types() {
    let context =
        host(&Catalog::new(&store_of(&[change("r", "CREATE", "2026-01-01 00:00:00")]).await));
    let described =
        query(&context, "DESCRIBE p.\"region-us\".reservation_changes_by_project").await;
    assert_eq!(described.len(), 19);
    assert_eq!(described[0], "change_timestamp|Timestamp(µs, \"UTC\")|NO");
    assert_eq!(
        described[9],
        "autoscale|Struct(\"current_slots\": Int64, \"max_slots\": Int64)|YES"
    );
    assert_eq!(described[14], "labels|List(Struct(\"key\": Utf8View, \"value\": Utf8View))|NO");
    assert_eq!(described[15], "reservation_group_path|List(Utf8View)|NO");
    let sql =
        "SELECT autoscale IS NULL, autoscale['max_slots'], labels FROM slotlog.reservation_changes";
    assert_eq!(query(&context, sql).await, ["true|NULL|[]"]);
    assert_contains(
        try_query(&context, "SELECT * FROM p.\"region-usa\".failover_history").await.unwrap_err(),
        "did you mean us?",
    );
}

#[tokio::test]
async fn typed_events_show_in_the_next_query_and_are_exact() {
    let store = Store::in_memory();
    let context = host(&Catalog::new(&store));
    for (count, at) in [("1", "2026-01-01T00:00:00Z"), ("2", "2026-01-01T00:00:00.5Z")] {
        let event = ReservationChange {
            change_timestamp: time(at),
            project_id: "p".into(),
            region: Some("us".into()),
            reservation_name: "r".into(),
            action: "UPDATE".into(),
            autoscale: Some(Autoscale { current_slots: Some(50), max_slots: None }),
            ..ReservationChange::default()
        };
        Import::new(&store).add_events(&[event]).await.unwrap().commit().await.unwrap();
        let sql = "SELECT count(*) FROM p.\"region-us\".reservation_changes WHERE autoscale['current_slots'] = 50";
        assert_eq!(query(&context, sql).await, [count]);
    }
}

#[tokio::test]
async fn a_statement_has_one_snapshot_and_the_next_sees_other_writers() {
    let folder = tempfile::tempdir().unwrap();
    let writer = Store::open_or_create(folder.path()).await.unwrap();
    import(&writer, &[change("r", "CREATE", "2026-01-01 00:00:00")]).await;
    let context = host(&Catalog::new(&Store::open(folder.path()).await.unwrap()));

    let state = context.state();
    let table = context.table_provider("slotlog.reservation_changes").await.unwrap();
    let _first_scan = table.scan(&state, None, &[], None).await.unwrap();
    import(
        &writer,
        &[with(change("r", "CREATE", "2026-01-01 00:00:00"), json!({"project_id": "new"}))],
    )
    .await;
    let second_scan = table.scan(&state, Some(&vec![1]), &[], None).await.unwrap();
    assert_eq!(
        lines(&datafusion::physical_plan::collect(second_scan, state.task_ctx()).await.unwrap()),
        ["p"]
    );

    assert_eq!(
        query(&context, "SELECT project_id FROM new.\"region-us\".reservation_changes").await,
        ["new"]
    );
}
