//! Commitments, assignments, and the views of what exists now.

use std::collections::BTreeMap;

use rand::prelude::*;
use serde_json::{Value, json};
use slotlog::{Access, Catalog, Generator, Import, Policy, Store};

use crate::support::{
    assert_contains, change, googlesql, host, import, query, store_of, time, try_googlesql, with,
};

/// A stored view, the view that comes of it, their key, a column of both, and their permission.
const FAMILIES: [[&str; 5]; 3] = [
    ["RESERVATION_CHANGES", "RESERVATIONS", "reservation_name", "slot_capacity", "reservations"],
    [
        "CAPACITY_COMMITMENT_CHANGES",
        "CAPACITY_COMMITMENTS",
        "capacity_commitment_id",
        "slot_count",
        "capacityCommitments",
    ],
    [
        "ASSIGNMENT_CHANGES",
        "ASSIGNMENTS",
        "assignment_id",
        "assignee_number",
        "reservationAssignments",
    ],
];

fn event(key: &str, name: &str, action: &str, time: &str) -> Value {
    json!({"change_timestamp": time, "project_id": "p", "region": "us", key: name, "action": action})
}

fn from(view: &str) -> String {
    format!("FROM `region-us`.INFORMATION_SCHEMA.{view}")
}

#[tokio::test(flavor = "multi_thread")]
async fn what_exists_is_what_a_replay_of_the_changes_leaves() {
    for (seed, [changes, current, key, number, _]) in itertools::iproduct!(0..3, FAMILIES) {
        let random = &mut StdRng::seed_from_u64(seed);
        let (mut alive, mut rows, mut states) = (BTreeMap::new(), Vec::new(), Vec::new());
        for day in 1..=28 {
            let (name, at) = (
                format!("1295410910190240169{}", random.random_range(0..5)),
                format!("2026-02-{day:02}T00:00:00Z"),
            );
            // Two changes at one time: a deleted name is made again, or a new one deleted at once.
            let actions = match (alive.contains_key(&name), random.random_range(0..4)) {
                (true, 0) => &["DELETE", "CREATE"][..],
                (true, 1) => &["UPDATE", "DELETE"],
                (true, _) => &["UPDATE"],
                (false, 0) => &["CREATE", "DELETE"],
                (false, _) => &["CREATE"],
            };
            for &action in actions {
                let value = rows.len();
                rows.push(with(event(key, &name, action, &at), json!({number: value})));
                match action {
                    "DELETE" => alive.remove(&name),
                    _ => alive.insert(name.clone(), value),
                };
            }
            states.push((
                at,
                Vec::from_iter(alive.iter().map(|(name, value)| format!("{name}|{value}"))),
            ));
        }
        let store = Store::in_memory().with_block_rows(4);
        rows.shuffle(random);
        import(&store, &rows).await;
        import(&store, &rows).await;
        for (at, expected) in states {
            let sql = format!("SELECT {key}, {number} {} ORDER BY 1", from(current));
            assert_eq!(
                googlesql(&Catalog::new(&store).with_as_of(time(&at)), &sql).await,
                expected,
                "{current} at {at}"
            );
        }
        let count = format!("SELECT COUNT(*) FROM slotlog.{changes}");
        assert_eq!(googlesql(&Catalog::new(&store), &count).await, [rows.len().to_string()]);
    }
}

#[tokio::test]
async fn each_family_has_its_own_permission_and_forgets_after_41_days() {
    for [changes, current, key, _, permission] in FAMILIES {
        let life = [
            event(key, "a", "CREATE", "2025-01-01 00:00:00"),
            event(key, "a", "DELETE", "2026-01-01 00:00:00"),
        ];
        let store = store_of(&life).await;
        for (now, rows) in [("2026-02-11T00:00:00Z", "2"), ("2026-02-11T00:00:01Z", "0")] {
            let sql = format!("SELECT COUNT(*) {}_BY_PROJECT", from(changes));
            assert_eq!(googlesql(&Catalog::new(&store).with_as_of(time(now)), &sql).await, [rows]);
        }
        for (view, [.., held]) in itertools::iproduct!([changes, current], FAMILIES) {
            let policy = json!({
                "bindings": [{"role": "own", "members": ["user:ana@example.com"]}],
                "roles": [{"name": "own", "includedPermissions": [format!("bigquery.{held}.list")]}],
            });
            let policy = Policy::from_json(&policy.to_string()).unwrap();
            let access = Access::new("user:ana@example.com").unwrap().with_policy("p", policy);
            let catalog = Catalog::new(&store).with_access(access);
            let read = try_googlesql(&catalog, &format!("SELECT * {}", from(view))).await;
            assert_eq!(read.is_ok(), held == permission, "{view} with {held}: {read:?}");
        }
    }
}

#[tokio::test]
async fn a_failed_commitment_does_not_exist() {
    let commitment = |id, state| {
        with(
            event("capacity_commitment_id", id, "CREATE", "2026-01-01 00:00:00"),
            json!({"state": state}),
        )
    };
    let store = store_of(&[commitment("1", "FAILED"), commitment("2", "PENDING")]).await;
    let sql = r#"SELECT capacity_commitment_id FROM p."region-us".capacity_commitments"#;
    assert_eq!(query(&host(&Catalog::new(&store)), sql).await, ["2"]);
}

#[tokio::test]
async fn ddl_keeps_names_and_labels_as_text() {
    let more = json!({"slot_capacity": 100, "autoscale": {"max_slots": 50}, "labels": [{"key": "k", "value": "\")]; --"}]});
    let store = store_of(&[with(change("a`b", "CREATE", "2026-01-01 00:00:00"), more)]).await;
    assert_eq!(
        googlesql(&Catalog::new(&store), &format!("SELECT ddl {}", from("RESERVATIONS"))).await,
        [
            r#"CREATE RESERVATION `p.region-us.a\`b` OPTIONS (slot_capacity = 100, autoscale_max_slots = 50, labels = [("k", "\")]; --")]);"#
        ]
    );
    let archive = try_googlesql(&Catalog::new(&store), "SELECT * FROM slotlog.reservations").await;
    assert_contains(archive.unwrap_err(), "only in INFORMATION_SCHEMA");
}

#[tokio::test]
async fn generated_assignments_are_to_the_reservations_that_exist() {
    let store = Store::in_memory();
    Generator::new(3_000).add_to(Import::new(&store)).await.unwrap().commit().await.unwrap();
    let catalog = Catalog::new(&store).with_project("admin-project");
    let names = async |view| {
        googlesql(&catalog, &format!("SELECT reservation_name {} ORDER BY 1", from(view))).await
    };
    assert!(!names("RESERVATIONS").await.is_empty());
    assert_eq!(names("ASSIGNMENTS").await, names("RESERVATIONS").await);
    let committed = format!("SELECT SUM(slot_count) > 0 {}", from("CAPACITY_COMMITMENTS"));
    assert_eq!(googlesql(&catalog, &committed).await, ["true"]);
}
