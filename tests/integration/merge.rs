//! One event, one row.

use std::collections::{BTreeMap, BTreeSet};

use chrono::DateTime;
use rand::prelude::*;
use serde_json::{Value, json};
use slotlog::Store;
use slotlog::views::{self, Type, View};

use crate::support::{archive, change, failover, import, store_of, time_and_key, with};

const SECOND: i64 = 1_000_000;
const EPOCH: i64 = 1_770_000_000 * SECOND;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Row {
    name: String,
    time: i64,
    action: String,
    /// Those of [`numbers`].
    values: [Option<i64>; 2],
}

impl Row {
    fn group(&self) -> (String, String, i64) {
        (self.name.clone(), self.action.clone(), self.time / SECOND)
    }

    fn to_json(&self, view: &View) -> Value {
        let ([time, key], [first, second]) = (time_and_key(view), numbers(view));
        json!({
            "project_id": "p", key: self.name, "action": self.action, time: stamp(self.time),
            first: self.values[0], second: self.values[1],
        })
    }
}

fn stamp(micros: i64) -> String {
    DateTime::from_timestamp_micros(micros).unwrap().to_rfc3339()
}

fn has(view: &View, name: &str) -> bool {
    view.columns().iter().any(|column| column.name == name)
}

/// Two of a change view's numbers, in the order of its columns.
fn numbers(view: &View) -> [&'static str; 2] {
    let mut numbers = view.columns().iter().filter(|column| column.data_type == Type::Int64);
    let (first, second) = (numbers.next().unwrap().name, numbers.next().unwrap().name);
    [first, if has(view, "autoscale") { "autoscale.current_slots" } else { second }]
}

/// Events with values of their own, in bursts that share seconds, milliseconds and microseconds.
fn history(random: &mut StdRng) -> Vec<Row> {
    let event = |id| Row {
        name: ["a", "b"].choose(random).unwrap().to_string(),
        time: EPOCH
            + random.random_range(0..12) * SECOND
            + [0, 0, 100_000, 100_200, 100_300, 700_000].choose(random).unwrap(),
        action: ["CREATE", "UPDATE", "UPDATE", "UPDATE", "DELETE"]
            .choose(random)
            .unwrap()
            .to_string(),
        values: [Some(id), Some(id * 50)],
    };
    let mut history = Vec::from_iter((0..40).map(event));
    history.sort_by_key(|row| row.time);
    history
}

/// A stretch of the history, cut to one precision, with some of the columns.
fn export(history: &[Row], random: &mut StdRng) -> Vec<Row> {
    let start = random.random_range(0..history.len()) * random.random_range(0..2);
    let end = random.random_range(start + 1..=history.len());
    let unit = *[SECOND, 1000, 1, 1].choose(random).unwrap();
    let columns = [random.random_bool(0.7), random.random_bool(0.7)];
    let cut = |row: &Row| Row {
        time: row.time / unit * unit,
        values: [0, 1].map(|column| row.values[column].filter(|_| columns[column])),
        ..row.clone()
    };
    let mut rows = Vec::from_iter(history[start..end].iter().map(cut));
    rows.shuffle(random);
    rows
}

/// The store's rows, in the order that it keeps them.
async fn stored(store: &Store, view: &View) -> Vec<Row> {
    let ([time, key], [first, second]) = (time_and_key(view), numbers(view));
    let sql = &format!(
        "SELECT {key}, CAST({time} AS BIGINT), action, {first}, {second} FROM slotlog.{view:?}"
    );
    let row = |line: String| {
        let cells = Vec::from_iter(line.split('|'));
        let values = [cells[3].parse().ok(), cells[4].parse().ok()];
        Row {
            name: cells[0].into(),
            time: cells[1].parse().unwrap(),
            action: cells[2].into(),
            values,
        }
    };
    archive(store, sql).await.into_iter().map(row).collect()
}

fn grouped(rows: &[Row]) -> BTreeMap<(String, String, i64), BTreeSet<Row>> {
    let mut groups: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for row in rows {
        groups.entry(row.group()).or_default().insert(row.clone());
    }
    groups
}

/// Each tied row is the one that the rule would take next.
fn assert_ties_in_order(rows: &[Row]) {
    for object in rows.chunk_by(|a, b| a.name == b.name) {
        let mut alive = false;
        for (index, row) in object.iter().enumerate() {
            let preferred =
                if alive { ["UPDATE", "DELETE", "CREATE"] } else { ["CREATE", "UPDATE", "DELETE"] };
            let rank = |row: &Row| {
                (row.time, preferred.iter().position(|action| *action == row.action), row.values)
            };
            assert_eq!(Some(rank(row)), object[index..].iter().map(rank).min(), "{object:#?}");
            alive = row.action != "DELETE";
        }
    }
}

#[tokio::test]
async fn any_exports_in_any_order_hold_each_event_once() {
    let views = views::ALL.iter().filter(|view| has(view, "action"));
    for (seed, view) in (0..150).zip(views.cycle()) {
        let mut random = StdRng::seed_from_u64(seed);
        let history = history(&mut random);
        let exports = Vec::from_iter((0..4).map(|_| export(&history, &mut random)));
        let store = Store::in_memory().with_block_rows(random.random_range(1..8));
        let mut order = vec![0, 1, 2, 3, random.random_range(0..4)];
        order.shuffle(&mut random);
        let mut new_rows = 0;
        for file in order {
            let counts =
                import(&store, &Vec::from_iter(exports[file].iter().map(|row| row.to_json(view))))
                    .await[0]
                    .rows;
            assert_eq!(counts.new + counts.updated + counts.known, exports[file].len() as u64);
            new_rows += counts.new;
        }

        let rows = stored(&store, view).await;
        assert_eq!(rows.len() as u64, new_rows, "seed {seed}");
        assert_ties_in_order(&rows);
        let exports = Vec::from_iter(exports.iter().map(|export| grouped(export)));
        for (group, events) in grouped(&history) {
            let kept = Vec::from_iter(rows.iter().filter(|row| row.group() == group));
            assert!(kept.len() <= events.len(), "seed {seed}: an event is there twice in {kept:?}");
            for held in exports.iter().filter_map(|export| export.get(&group)) {
                assert!(kept.len() >= held.len(), "seed {seed}: {kept:?} lost a row of {held:?}");
                if *held == events {
                    assert_eq!(
                        BTreeSet::from_iter(kept.iter().copied().cloned()),
                        events,
                        "seed {seed}"
                    );
                } else if held.iter().map(|row| row.time).eq(events.iter().map(|row| row.time)) {
                    assert!(
                        kept.iter().map(|row| row.time).eq(events.iter().map(|row| row.time)),
                        "seed {seed}"
                    );
                }
            }
        }
    }
}

#[tokio::test]
async fn any_exports_in_any_order_leave_each_operation_once_at_its_furthest() {
    let views = views::ALL.iter().filter(|view| !has(view, "action") && has(view, "state"));
    for (seed, view) in (0..60).zip(views.cycle()) {
        let (random, [time, key]) = (&mut StdRng::seed_from_u64(seed), time_and_key(view));
        let stages = match has(view, "job_id") {
            true => &["PENDING", "RUNNING", "DONE"][..],
            false => &["STARTED", "COMPLETED"],
        };
        let store = Store::in_memory().with_block_rows(random.random_range(1..8));
        // For each name and second: the furthest stage, the finest unit, and whether it has a number.
        let (mut expected, mut new_rows) = (BTreeMap::new(), 0);
        for _ in 0..4 {
            let (unit, has_number) =
                (*[SECOND, 1000, 1].choose(random).unwrap(), random.random::<bool>());
            let mut rows = Vec::new();
            for _ in 0..20 {
                let (name, second) = (random.random_range(0..4), random.random_range(0..8));
                let stage = random.random_range(0..stages.len());
                let best = expected.entry((name, second)).or_insert((stage, unit, has_number));
                *best = (best.0.max(stage), best.1.min(unit), best.2 || has_number);
                rows.push(json!({
                    "project_id": "p", key: format!("n{name}"), "state": stages[stage],
                    time: stamp((EPOCH + second * SECOND + 123_456 + name) / unit * unit),
                    "project_number": has_number.then_some(name),
                }));
            }
            let counts = import(&store, &rows).await[0].rows;
            assert_eq!(counts.new + counts.updated + counts.known, 20);
            new_rows += counts.new;
        }
        let expected = expected.into_iter().map(|((name, second), (stage, unit, has_number))| {
            let number = if has_number { name.to_string() } else { "NULL".to_owned() };
            let time = (EPOCH + second * SECOND + 123_456 + name) / unit * unit;
            format!("n{name}|{time}|{}|{number}", stages[stage])
        });
        let sql = format!(
            "SELECT {key}, CAST({time} AS BIGINT), state, project_number FROM slotlog.{view:?} ORDER BY 1, 2"
        );
        let expected = Vec::from_iter(expected);
        assert_eq!(
            (new_rows as usize, archive(&store, &sql).await),
            (expected.len(), expected),
            "seed {seed}"
        );
    }
}

#[tokio::test]
async fn the_finer_time_wins_and_the_other_row_fills_its_nulls() {
    let coarse = with(
        change("r", "UPDATE", "2026-03-15 14:20:00"),
        json!({"slot_capacity": 1, "edition": "ENTERPRISE", "labels": [{"key": "k", "value": "v"}], "old": 1}),
    );
    let fine = with(
        change("r", "UPDATE", "2026-03-15 14:20:00.123456"),
        json!({"slot_capacity": 2, "new": 2}),
    );
    for files in [[&coarse, &fine], [&fine, &coarse]] {
        let store = store_of(&[files[0].clone()]).await;
        let counts = import(&store, &[files[1].clone()]).await[0].rows;
        assert_eq!((counts.new, counts.updated, counts.known), (0, 1, 0));
        let sql = "SELECT change_timestamp, slot_capacity, edition, labels, time_unit, extra FROM slotlog.reservation_changes";
        assert_eq!(
            archive(&store, sql).await,
            [
                r#"2026-03-15T14:20:00.123456Z|2|ENTERPRISE|[{key: k, value: v}]|microseconds|{"new":2,"old":1}"#
            ]
        );
    }
}

#[tokio::test]
async fn a_revised_value_replaces_the_stored_one() {
    let row = |slots: i64| {
        with(change("r", "UPDATE", "2026-03-15 14:20:00"), json!({"slot_capacity": slots}))
    };
    let store = store_of(&[row(100)]).await;
    import(&store, &[row(200)]).await;
    assert_eq!(
        archive(&store, "SELECT slot_capacity FROM slotlog.reservation_changes").await,
        ["200"]
    );
}

#[tokio::test]
async fn an_earlier_row_imported_later_reorders_a_tie() {
    let tie = [
        change("r", "CREATE", "2026-03-15 14:20:00"),
        change("r", "DELETE", "2026-03-15 14:20:00"),
    ];
    let store = store_of(&tie).await;
    let sql = "SELECT action FROM slotlog.reservation_changes";
    assert_eq!(archive(&store, sql).await, ["CREATE", "DELETE"]);
    import(&store, &[change("r", "CREATE", "2026-01-01 00:00:00")]).await;
    assert_eq!(archive(&store, sql).await, ["CREATE", "DELETE", "CREATE"]);
}

#[tokio::test]
async fn a_failover_keeps_its_finest_times_and_furthest_state_in_any_order() {
    let exports = [
        failover("SOFT", "2026-03-15 14:20:00.123456", None),
        failover("SOFT", "2026-03-15 14:20:00", Some("2026-03-15 14:31:05")),
        failover("SOFT", "2026-03-15 14:20:00.123", Some("2026-03-15 14:31:05.678")),
        failover("HARD", "2026-03-15 14:20:00", None),
    ];
    for order in itertools::Itertools::permutations(exports.iter(), exports.len()) {
        let store = Store::in_memory();
        for export in order {
            import(&store, std::slice::from_ref(export)).await;
        }
        assert_eq!(
            archive(
                &store,
                "SELECT failover_mode, state, start_time, end_time FROM slotlog.failover_history"
            )
            .await,
            [
                "HARD|STARTED|2026-03-15T14:20:00Z|NULL",
                "SOFT|COMPLETED|2026-03-15T14:20:00.123456Z|2026-03-15T14:31:05.678Z"
            ]
        );
    }
}
