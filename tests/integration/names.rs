//! How GoogleSQL names a view.

use serde_json::json;
use slotlog::{Catalog, Retention};

use crate::support::{assert_contains, change, failover, googlesql, store_of, try_googlesql, with};

/// One row for each of `places`, whose reservation is named after its place.
async fn catalog(places: &[(&str, &str)]) -> Catalog {
    let row = |(project, region): &(&str, &str)| {
        with(
            change(&format!("{project}/{region}"), "CREATE", "2026-01-01 00:00:00"),
            json!({"project_id": project, "region": region}),
        )
    };
    Catalog::new(&store_of(&Vec::from_iter(places.iter().map(row))).await)
        .with_retention(Retention::Off)
}

async fn rows(catalog: &Catalog, table: &str) -> Vec<String> {
    googlesql(catalog, &format!("SELECT reservation_name FROM {table} ORDER BY 1")).await
}

async fn refusal(catalog: &Catalog, table: &str) -> String {
    try_googlesql(catalog, &format!("SELECT * FROM {table}")).await.unwrap_err().to_string()
}

#[tokio::test]
async fn every_spelling_names_the_same_view() {
    let catalog = catalog(&[("my-proj-123", "us"), ("my-proj-123", "eu"), ("other", "us")])
        .await
        .with_project("my-proj-123");
    for spelling in [
        "`region-us`.INFORMATION_SCHEMA.V",
        "`region-us.INFORMATION_SCHEMA.V`",
        "region-us.INFORMATION_SCHEMA.V",
        "`my-proj-123`.`region-us`.INFORMATION_SCHEMA.V",
        "my-proj-123.`region-us`.INFORMATION_SCHEMA.V",
        "my-proj-123.region-us.INFORMATION_SCHEMA.V",
        "`my-proj-123.region-us`.INFORMATION_SCHEMA.V",
        "`my-proj-123.region-us.INFORMATION_SCHEMA.V`",
        "`region-us`.`INFORMATION_SCHEMA`.`V`",
        "my-proj-123.`region-us`.\n  INFORMATION_SCHEMA . /* here */ V",
        "`REGION-US`.information_schema.V",
    ] {
        for view in [
            "RESERVATION_CHANGES",
            "RESERVATION_CHANGES_BY_PROJECT",
            "reservation_changes_by_project",
        ] {
            assert_eq!(
                rows(&catalog, &spelling.replace('V', view)).await,
                ["my-proj-123/us"],
                "{spelling}"
            );
        }
        for view in ["FAILOVER_HISTORY", "Failover_History_By_Project"] {
            assert!(rows(&catalog, &spelling.replace('V', view)).await.is_empty());
        }
    }
}

#[tokio::test]
async fn a_project_may_have_a_domain_and_a_region_may_be_new() {
    let catalog = catalog(&[("example.com:proj", "mars-north1"), ("b", "us-central1")]).await;
    for table in [
        "`example.com:proj`.`region-mars-north1`",
        "`example.com:proj.region-mars-north1`",
        "`example.com:proj`.region-mars-north1",
    ] {
        assert_eq!(
            rows(&catalog, &format!("{table}.INFORMATION_SCHEMA.RESERVATION_CHANGES")).await,
            ["example.com:proj/mars-north1"]
        );
    }
}

#[tokio::test]
async fn no_region_means_all_of_them_except_for_failovers() {
    let catalog = catalog(&[("p", "us"), ("p", "eu")]).await;
    for place in ["`region-*`.", "p.`region-*`.", "", "p."] {
        assert_eq!(
            rows(&catalog, &format!("{place}INFORMATION_SCHEMA.RESERVATION_CHANGES")).await,
            ["p/eu", "p/us"]
        );
    }
    assert!(
        rows(&catalog, "`region-us-west1`.INFORMATION_SCHEMA.RESERVATION_CHANGES").await.is_empty()
    );
    assert_contains(refusal(&catalog, "INFORMATION_SCHEMA.FAILOVER_HISTORY").await, "`region-*`");
}

#[tokio::test]
async fn a_wrong_name_is_an_error_that_helps() {
    let catalog = catalog(&[("a", "us"), ("b", "us")]).await;
    assert_eq!(rows(&catalog, "slotlog.reservation_changes").await, ["a/us", "b/us"]);
    for (table, help) in [
        ("`region-us`.INFORMATION_SCHEMA.RESERVATION_CHANGES", "the store has a, b"),
        (
            "c.`region-us`.INFORMATION_SCHEMA.RESERVATION_CHANGES",
            "Not found: Project c; the store has a, b",
        ),
        (
            "a.`region-europe-wst1`.INFORMATION_SCHEMA.RESERVATION_CHANGES",
            "did you mean europe-west1?",
        ),
        (
            "a.`region-us`.INFORMATION_SCHEMA.RESERVATION_CHANGE",
            "did you mean RESERVATION_CHANGES?",
        ),
        ("failover_history", "INFORMATION_SCHEMA.FAILOVER_HISTORY"),
    ] {
        assert_contains(refusal(&catalog, table).await, help);
    }
}

#[tokio::test]
async fn a_location_rules_out_other_regions() {
    let store = store_of(&[failover("HARD", "2026-01-01 00:00:00", None)]).await;
    let anywhere = Catalog::new(&store).with_retention(Retention::Off);
    let both = "(SELECT * FROM `region-us`.INFORMATION_SCHEMA.FAILOVER_HISTORY UNION ALL SELECT * FROM `region-eu`.INFORMATION_SCHEMA.FAILOVER_HISTORY)";
    assert_eq!(rows(&anywhere, both).await, ["r"]);
    let in_us = anywhere.with_location("US").unwrap();
    assert_eq!(rows(&in_us, "`region-us`.INFORMATION_SCHEMA.FAILOVER_HISTORY").await, ["r"]);
    assert_contains(refusal(&in_us, both).await, "`region-eu` was not found in location us");
}

#[tokio::test]
async fn an_error_shows_its_line_with_a_caret_and_the_nearest_name() {
    let sql = "-- é\nSELECT 'é', slot_capacty\nFROM slotlog.reservation_changes";
    let error = try_googlesql(&catalog(&[("p", "us")]).await, sql).await.unwrap_err().to_string();
    let expected = "Unrecognized name: slot_capacty; did you mean slot_capacity?\n  |\n2 | SELECT 'é', slot_capacty\n  |             ^^^^^^^^^^^^";
    assert_eq!(error, expected);
}
