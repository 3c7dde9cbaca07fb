//! The bill, against Google's worked example and against a naive replay.

use std::collections::BTreeMap;

use chrono::{DateTime, TimeDelta, Utc};
use chrono_tz::America::Los_Angeles;
use rand::prelude::*;
use serde_json::{Value, json};
use slotlog::{Access, Bill, Catalog, Grouping, Import, Policy, Prices, Store};

use crate::support::{
    assert_contains, change, googlesql, host, import, lines, query, store_of, time, try_googlesql,
    with,
};

fn reservation(name: &str, action: &str, at: &str, baseline: i64, autoscaled: i64) -> Value {
    let more = json!({"edition": "ENTERPRISE", "slot_capacity": baseline, "autoscale": {"current_slots": autoscaled}});
    with(change(name, action, at), more)
}

fn commitment(id: &str, action: &str, at: &str, plan: &str, slots: i64) -> Value {
    json!({
        "project_id": "p", "capacity_commitment_id": id, "action": action, "change_timestamp": at,
        "commitment_plan": plan, "slot_count": slots, "state": "ACTIVE", "edition": "ENTERPRISE",
    })
}

/// The first hour of 2026, in UTC.
const HOUR: &str = "'2026-01-01 00:00:00', '2026-01-01 01:00:00'";

async fn bill(store: &Store, columns: &str, arguments: &str) -> Vec<String> {
    googlesql(&Catalog::new(store), &format!("SELECT {columns} FROM slotlog_bill({arguments})"))
        .await
}

async fn notes(catalog: &Catalog, to: DateTime<Utc>) -> String {
    Bill::new(time("2026-01-01T00:00:00Z"), to)
        .unwrap()
        .estimate(catalog)
        .await
        .unwrap()
        .1
        .join("\n")
}

/// The rows are those of "Monitor BigQuery reservations", by Google, under CC BY 4.0. It prints no
/// fractions of a second; these are some under which its figures come out.
#[tokio::test]
async fn the_totals_are_those_of_googles_example() {
    for (has_fractions, baseline, autoscale) in
        [(true, 9_301_000, 3_744_560), (false, 9_299_700, 3_743_880)]
    {
        let at = |time: &str| format!("2023-07-{}", &time[..if has_fractions { 13 } else { 11 }]);
        let store = store_of(&[
            commitment("12954109101902401697", "CREATE", &at("20 19:30:27.0"), "ANNUAL", 100),
            commitment("11445583810276646822", "CREATE", &at("27 22:29:21.3"), "FLEX", 100),
            commitment("7341455530498381779", "CREATE", &at("27 23:10:06.1"), "MONTHLY", 100),
            commitment("7341455530498381779", "UPDATE", &at("27 23:11:06.1"), "FLEX", 100),
        ])
        .await;
        let changes = [
            ("res1", "CREATE", "27 22:24:15.1", 0),
            ("res1", "UPDATE", "27 22:25:21.2", 180),
            ("res1", "UPDATE", "27 22:39:14.4", 100),
            ("res2", "CREATE", "27 22:40:20.1", 0),
            ("res2", "UPDATE", "27 22:54:18.2", 120),
            ("res1", "UPDATE", "27 22:55:23.3", 0),
        ];
        import(
            &store,
            &changes.map(|(name, action, time, slots)| {
                reservation(name, action, &at(time), 300, slots)
            }),
        )
        .await;
        assert_eq!(baseline + autoscale, if has_fractions { 13_045_560 } else { 13_043_580 });
        let expected = [
            "committed|ANNUAL|64617300".to_owned(),
            "committed|FLEX|5877300".to_owned(),
            "committed|MONTHLY|6000".to_owned(),
            format!("baseline|NULL|{baseline}"),
            format!("autoscale|NULL|{autoscale}"),
        ];
        assert_eq!(
            bill(&store, "kind, plan, slot_seconds", "'2023-07-20', DATE '2023-07-28'").await,
            expected
        );
        let sql = "SELECT kind, plan, slot_seconds FROM slotlog_bill('2023-07-20', TIMESTAMP '2023-07-28 07:00:00')";
        assert_eq!(query(&host(&Catalog::new(&store)), sql).await, expected);
        let costs = bill(&store, "cost", "'2023-07-20', '2023-07-28'").await;
        assert_eq!(costs[..2], ["861.564000000", "NULL"]);
    }
}

/// An object's changes: the time, and unless it is a DELETE its edition, plan and two numbers.
type Life = Vec<(DateTime<Utc>, Option<(&'static str, &'static str, i64, i64)>)>;

/// Three reservations and then two commitments, whose times are multiples of `step`.
async fn history(
    random: &mut StdRng,
    start: DateTime<Utc>,
    step: TimeDelta,
    steps: i32,
) -> (Store, Vec<Life>) {
    let (store, mut lives) = (Store::in_memory().with_block_rows(6), Vec::new());
    for object in 0..5 {
        let times = itertools::sorted(
            (0..12).map(|_| start + step * random.random_range(-steps / 4..steps)),
        );
        let (mut life, mut rows) = (Life::new(), Vec::new());
        for at in itertools::Itertools::dedup(times) {
            let action = match life.last() {
                None | Some((_, None)) => "CREATE",
                _ => ["UPDATE", "UPDATE", "DELETE"].choose(random).unwrap(),
            };
            let edition = *["ENTERPRISE", "ENTERPRISE", "ENTERPRISE_PLUS"].choose(random).unwrap();
            let plan = *["ANNUAL", "THREE_YEAR"].choose(random).unwrap();
            let [slots, added] = [0, 0].map(|_| 50 * random.random_range(0..7));
            let (name, stamp) = (format!("n{object}"), at.to_rfc3339());
            let row = match object {
                0..3 => reservation(&name, action, &stamp, slots, added),
                _ => commitment(&name, action, &stamp, plan, slots),
            };
            rows.push(with(row, json!({"edition": edition})));
            life.push((at, (action != "DELETE").then_some((edition, plan, slots, added))));
        }
        import(&store, &rows).await;
        lives.push(life);
    }
    (store, lives)
}

#[tokio::test(flavor = "multi_thread")]
async fn each_day_is_that_of_a_naive_replay_across_changes_of_the_clocks() {
    let windows = [
        ("2025-03-09T05:00:00Z", 1, 100_000),
        ("2025-11-02T05:00:00Z", 1, 100_000),
        ("2025-03-01T00:00:00Z", 900, 25_000),
    ];
    for (seed, (start, step, steps)) in (0..6).zip(windows.into_iter().cycle()) {
        let (start, step) = (time(start), TimeDelta::seconds(step));
        let (store, lives) = history(&mut StdRng::seed_from_u64(seed), start, step, steps).await;
        let mut expected: BTreeMap<_, i64> = BTreeMap::new();
        for now in (0..steps).map(|count| start + step * count) {
            let day = now.with_timezone(&Los_Angeles).date_naive();
            let mut add = |edition, kind, plan, slots| {
                *expected.entry((day, edition, kind, plan)).or_default() +=
                    slots * step.num_seconds()
            };
            let states = Vec::from_iter(
                lives
                    .iter()
                    .map(|life| life.iter().rfind(|own| own.0 <= now).and_then(|own| own.1)),
            );
            for edition in ["ENTERPRISE", "ENTERPRISE_PLUS"] {
                let mut uncovered = 0;
                for (object, state) in states.iter().enumerate() {
                    match state.filter(|state| state.0 == edition) {
                        Some((_, _, slots, added)) if object < 3 => {
                            uncovered += slots;
                            add(edition, "autoscale", "NULL", added);
                        }
                        Some((_, plan, slots, _)) => {
                            uncovered -= slots;
                            add(edition, "committed", plan, slots);
                        }
                        None => {}
                    }
                }
                add(edition, "baseline", "NULL", uncovered.max(0));
            }
        }
        let expected = expected.into_iter().filter(|(_, seconds)| *seconds > 0);
        let expected = expected.map(|((day, edition, kind, plan), seconds)| {
            format!("{day}|{edition}|{kind}|{plan}|{seconds}")
        });
        let window =
            format!("'{}', '{}', 'day'", start.to_rfc3339(), (start + step * steps).to_rfc3339());
        let ours = bill(&store, "day, edition, kind, plan, slot_seconds", &window).await;
        assert_eq!(
            Vec::from_iter(itertools::sorted(ours)),
            Vec::from_iter(itertools::sorted(expected)),
            "seed {seed}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn with_fractions_of_a_second_every_grouping_adds_up_to_the_total() {
    for seed in 0..5 {
        let (start, step) = (time("2025-10-30T00:00:00.123Z"), TimeDelta::microseconds(777_777));
        let (store, _) = history(&mut StdRng::seed_from_u64(seed), start, step, 600_000).await;
        let job = |project: &str, slot_ms: i64| json!({"job_id": "j", "project_id": project, "creation_time": "2025-10-31 00:00:00", "reservation_id": "p:US.n1", "total_slot_ms": slot_ms});
        import(&store, &[job("x", 1_234_567), job("y", 7 * 10_i64.pow(seed as u32 + 8))]).await;
        let totals = async |by| {
            let sql = format!(
                "SELECT edition, kind, plan, SUM(slot_seconds), SUM(cost) \
                 FROM slotlog_bill('2025-10-30 00:00:01.5', '2025-11-03 10:00:00.25', '{by}') GROUP BY ALL ORDER BY 1, 2, 3"
            );
            googlesql(&Catalog::new(&store), &sql).await
        };
        let total = totals("total").await;
        assert!(total.len() > 4);
        for by in ["day", "month", "reservation", "consumer"] {
            assert_eq!(totals(by).await, total, "by {by}, seed {seed}");
        }
    }
}

#[tokio::test]
async fn a_history_of_many_stretches_is_billed_as_the_timeline_has_it() {
    let (store, end) = (Store::in_memory(), time("2026-01-03T00:00:00Z"));
    let history = slotlog::Generator::new(450_000).with_days(3).with_end(end);
    let rows = history.batches(&slotlog::views::RESERVATION_CHANGES).unwrap();
    Import::new(&store).add_batches(rows).await.unwrap().commit().await.unwrap();
    let sql = "SELECT ABS(1 - (SELECT SUM(slot_seconds) FROM slotlog_bill('2025-12-31 06:00:00', '2026-01-02 22:00:00') \
          WHERE kind = 'autoscale' AND project_id = 'admin-project-sandbox') / SUM(period_autoscale_slot_seconds)) < 0.002 \
        FROM `admin-project-sandbox`.INFORMATION_SCHEMA.RESERVATIONS_TIMELINE \
        WHERE period_start >= '2025-12-31 06:00:00' AND period_start < '2026-01-02 22:00:00'";
    assert_eq!(googlesql(&Catalog::new(&store).with_as_of(end), sql).await, ["true"]);
}

#[tokio::test]
async fn uncovered_baseline_is_shared_in_proportion_to_baseline() {
    let store = store_of(&[commitment("1", "CREATE", "2025-01-01 00:00:00", "ANNUAL", 200)]).await;
    import(
        &store,
        &[
            reservation("a", "CREATE", "2025-01-01 00:00:00", 300, 0),
            reservation("b", "CREATE", "2026-01-01 00:30:00", 100, 50),
        ],
    )
    .await;
    assert_eq!(
        bill(
            &store,
            "kind, reservation_name, slot_seconds / 1800",
            &format!("{HOUR}, 'reservation'")
        )
        .await,
        ["committed|NULL|400.0", "baseline|a|250.0", "baseline|b|50.0", "autoscale|b|50.0"]
    );
}

#[tokio::test]
async fn a_replicated_reservation_is_billed_once_where_it_was_created() {
    let row = |region, minute, action, primary, autoscaled| {
        let places = json!({"region": region, "primary_location": primary, "original_primary_location": "us-east4"});
        with(
            reservation("r", action, &format!("2026-01-01 00:{minute}:00"), 100, autoscaled),
            places,
        )
    };
    let store = store_of(&[
        row("us-east4", "00", "CREATE", "us-east4", 50),
        row("us-west1", "00", "CREATE", "us-east4", 0),
        row("us-east4", "20", "UPDATE", "us-west1", 0),
        row("us-west1", "20", "UPDATE", "us-west1", 200),
        row("us-east4", "30", "DELETE", "us-west1", 0),
        row("us-west1", "30", "DELETE", "us-west1", 999),
    ])
    .await;
    assert_eq!(
        bill(&store, "region, kind, slot_seconds / 600", HOUR).await,
        ["us-east4|baseline|300.0", "us-east4|autoscale|300.0"]
    );
}

#[tokio::test]
async fn what_is_unknown_is_null_and_is_named() {
    let lacking = with(
        change("r", "UPDATE", "2026-01-01 00:00:00"),
        json!({"slot_capacity": 1, "edition": "ENTERPRISE", "region": "eu"}),
    );
    let store = store_of(&[lacking]).await;
    assert_eq!(
        bill(&store, "kind, slot_seconds, cost", HOUR).await,
        ["baseline|3600|NULL", "autoscale|NULL|NULL"]
    );
    let (catalog, later) = (Catalog::new(&store), Utc::now() + TimeDelta::days(9));
    for part in [
        "estimate",
        "cut at the last export",
        "never imported",
        "lacked autoscaling",
        "ENTERPRISE in eu",
        "no CREATE (1)",
    ] {
        assert_contains(notes(&catalog, later).await, part);
    }
    let prices = Prices::from_csv("Region, Edition, Plan, Price\n*,enterprise,,0.066\n").unwrap();
    let bill = Bill::new(time("2026-01-01T00:00:00Z"), later)
        .unwrap()
        .with_prices(prices)
        .by(Grouping::Day);
    let days = lines(&[bill.estimate(&catalog.with_as_of(later)).await.unwrap().0]);
    assert_eq!(days[2], "p|eu|ENTERPRISE|baseline|NULL|86400|1.584000000|2026-01-01");
    assert!(
        days[days.len() - 1]
            .ends_with(&Utc::now().with_timezone(&Los_Angeles).date_naive().to_string())
    );
    assert_contains(
        Prices::from_csv("region,edition,plan,price\nus,STANDARD,,\"0,04\"").unwrap_err(),
        "is not a price",
    );
}

#[tokio::test]
async fn cost_is_shared_among_the_projects_that_used_the_slots() {
    let store = store_of(&[reservation("r", "CREATE", "2025-01-01 00:00:00", 100, 0)]).await;
    let job = |project: &str, id: &str, [start, end]: [&str; 2], slot_hours: i64| {
        json!({
            "project_id": project, "job_id": id, "creation_time": start, "start_time": start, "end_time": end,
            "reservation_id": "p:US.r", "total_slot_ms": slot_hours * 3_600_000,
        })
    };
    let (inside, across) = (
        ["2026-01-01 00:10:00", "2026-01-01 00:20:00"],
        ["2026-01-01 00:30:00", "2026-01-01 01:30:00"],
    );
    let script = with(job("x", "script", inside, 10), json!({"statement_type": "SCRIPT"}));
    let on_demand = with(job("x", "on_demand", inside, 99), json!({"reservation_id": null}));
    import(
        &store,
        &[
            job("x", "1", inside, 10),
            script,
            on_demand,
            job("y", "2", across, 40),
            job("z", "3", across, 8),
        ],
    )
    .await;
    let second = |at: &str, slot_hours: i64| json!({"project_id": "z", "job_id": "3", "period_start": at, "reservation_id": "p:US.r", "period_slot_ms": slot_hours * 3_600_000});
    import(&store, &[second("2026-01-01 00:40:00", 7), second("2026-01-01 01:10:00", 1)]).await;
    assert_eq!(
        bill(
            &store,
            "consumer, used_slot_hours, slot_seconds / 3600, CAST(cost AS STRING)",
            &format!("{HOUR}, 'consumer'")
        )
        .await,
        ["x|10.0|10.0|0.6", "y|20.0|20.0|1.2", "z|7.0|7.0|0.42", "(unused)|0.0|63.0|3.78"]
    );

    // Days before the first job are not known to have been idle.
    let week = "'2025-12-25', '2026-01-01', 'consumer'";
    assert_eq!(bill(&store, "consumer", week).await, ["x", "y", "z", "(unused or unknown)"]);
}

#[tokio::test]
async fn access_rules_hold_for_the_analyses() {
    let row = reservation("r", "CREATE", "2025-01-01 00:00:00", 100, 0);
    let store = store_of(&[row.clone(), with(row, json!({"project_id": "secret"}))]).await;
    import(
        &store,
        &[json!({"project_id": "secret", "job_id": "j", "creation_time": "2026-01-01 00:00:00"})],
    )
    .await;
    let policy = json!({"bindings": [{"role": "roles/bigquery.resourceViewer", "members": ["user:a@example.com"]}]});
    let access = Access::new("user:a@example.com")
        .unwrap()
        .with_policy("p", Policy::from_json(&policy.to_string()).unwrap());
    let catalog = Catalog::new(&store).with_access(access);
    for table in [
        &format!("slotlog_bill({HOUR})"),
        "slotlog.reservation_periods",
        "slotlog.reservation_edits",
        "slotlog.history_gaps",
    ] {
        assert_contains(
            try_googlesql(&catalog, &format!("SELECT * FROM {table}")).await.unwrap_err(),
            "Access Denied",
        );
        googlesql(&catalog, &format!("SELECT * FROM {table} WHERE project_id = 'p'")).await;
    }
    for table in [&format!("slotlog_bill({HOUR}, 'consumer')"), "slotlog.audit_log"] {
        let refusal =
            try_googlesql(&catalog, &format!("SELECT * FROM {table} WHERE project_id = 'p'")).await;
        assert_contains(refusal.unwrap_err(), "Access Denied");
    }
    assert_eq!(googlesql(&catalog, "SELECT project_id FROM slotlog.pulls").await, ["p"]);
    assert!(
        catalog.metrics().await.is_err()
            && slotlog::Report::default().html(&catalog).await.is_err()
    );
    let own = catalog.with_project("p");
    let all = own.metrics().await.unwrap()
        + &slotlog::Report::default().html(&own).await.unwrap()
        + &notes(&own, Utc::now()).await;
    assert!(!all.contains("secret"));
}

#[tokio::test]
async fn a_name_made_again_in_another_edition_ends_no_segment_of_the_first() {
    let again = reservation("b", "CREATE", "2026-01-01 00:30:00.5", 0, 0);
    let store = store_of(&[
        reservation("a", "CREATE", "2026-01-01 00:00:00.0", 100, 0),
        reservation("b", "CREATE", "2026-01-01 00:00:00.0", 0, 0),
        reservation("b", "DELETE", "2026-01-01 00:10:00.0", 0, 0),
        with(again, json!({"edition": "STANDARD"})),
    ])
    .await;
    assert_eq!(bill(&store, "SUM(slot_seconds)", HOUR).await, ["360000"]);
}
