//! RESERVATIONS_TIMELINE, against a replay of the changes a second at a time.

use chrono::DateTime;
use datafusion::prelude::{SessionConfig, SessionContext};
use rand::prelude::*;
use serde_json::{Value, json};
use slotlog::{Catalog, Retention, Store};

use crate::support::{assert_contains, change, googlesql, import, query, store_of, time, with};

const START: i64 = 1_770_000_000;
const TIMELINE: &str = "`region-us`.INFORMATION_SCHEMA.RESERVATIONS_TIMELINE";

fn stamp(second: i64, micros: u32) -> String {
    DateTime::from_timestamp(second, micros * 1000).unwrap().to_rfc3339()
}

/// Each change's second, and the baseline and autoscaled slots after it, if the reservation exists.
type Life = Vec<(i64, Option<[i64; 2]>)>;

fn life(name: &str, random: &mut StdRng, rows: &mut Vec<Value>) -> Life {
    let (mut second, mut life, mut baseline) = (START, Life::new(), 100);
    for index in 0..random.random_range(1..40) {
        second += [0, 1, 7, 59, 60, 200].choose(random).unwrap();
        let action = match life.last() {
            None | Some((_, None)) => "CREATE",
            _ if random.random_bool(0.15) => "DELETE",
            _ => "UPDATE",
        };
        baseline += 50 * i64::from(random.random_bool(0.2));
        let slots = 50 * random.random_range(0..5);
        let more = json!({"slot_capacity": baseline, "autoscale": {"current_slots": slots, "max_slots": 400}});
        rows.push(with(change(name, action, &stamp(second, 1 + index)), more));
        life.push((second, (action != "DELETE").then_some([baseline, slots])));
    }
    life
}

#[tokio::test(flavor = "multi_thread")]
async fn minutes_and_seconds_are_those_of_a_replay() {
    for seed in 0..25 {
        let (random, mut rows) = (&mut StdRng::seed_from_u64(seed), Vec::new());
        let lives = ["a", "b", "c"].map(|name| (name, life(name, random, &mut rows)));
        let store = Store::in_memory().with_block_rows(random.random_range(1..20));
        import(&store, &rows).await;
        let now = START + random.random_range(1..2400);
        let from = START + random.random_range(-100..1200);
        let until = from + random.random_range(0..2400);

        let (mut minutes, mut seconds) = (Vec::new(), Vec::new());
        for ((name, life), minute) in itertools::iproduct!(&lives, (START..now).step_by(60)) {
            let at =
                |second| life.iter().rfind(|change| change.0 <= second).and_then(|last| last.1);
            let own = minute..now.min(minute + 60);
            let has_change = life.iter().any(|change| own.contains(&change.0));
            if (from..=until).contains(&minute) && (has_change || at(minute).is_some()) {
                let slots = Vec::from_iter(own.clone().map(|second| at(second).unwrap_or([0, 0])));
                let ([baseline, last], sum) =
                    (slots[slots.len() - 1], slots.iter().map(|own| own[1]).sum::<i64>());
                minutes.push(format!("{name}|{minute}|{baseline}|{last}|{sum}"));
                seconds.extend(own.zip(slots).map(|(second, [baseline, slots])| {
                    format!("{name}|{second}|{baseline}|{slots}")
                }));
            }
        }

        let context = SessionContext::new_with_config(
            SessionConfig::new().with_batch_size(random.random_range(1..70)),
        );
        Catalog::new(&store).with_as_of(time(&stamp(now, 0))).register(&context).unwrap();
        let period = match seed % 2 {
            0 => format!("period_start BETWEEN '{}' AND '{}'", stamp(from, 0), stamp(until, 0)),
            _ => format!("to_unixtime(period_start) BETWEEN {from} AND {until}"),
        };
        let table = format!(r#"p."region-us".reservations_timeline WHERE {period}"#);
        let sql = format!(
            "SELECT reservation_name, to_unixtime(period_start), slots_assigned, autoscale['current_slots'], \
             period_autoscale_slot_seconds FROM {table} ORDER BY 1, 2"
        );
        assert_eq!(query(&context, &sql).await, minutes, "seed {seed}");
        let sql = format!(
            "SELECT name, to_unixtime(s['start_time']), s['slots_assigned'], s['autoscale_current_slots'] \
             FROM (SELECT reservation_name AS name, unnest(per_second_details) AS s FROM {table}) ORDER BY 1, 2"
        );
        assert_eq!(query(&context, &sql).await, seconds, "seed {seed}");
    }
}

#[tokio::test]
async fn a_row_has_the_documented_columns() {
    let reservation = |name, slots, ignores| {
        let more = json!({
            "slot_capacity": slots, "ignore_idle_slots": ignores, "autoscale": null,
            "labels": [{"key": "k", "value": name}], "original_primary_location": if ignores { "EU" } else { "US" },
        });
        with(change(name, "CREATE", "2026-01-01 00:00:30"), more)
    };
    let store = store_of(&[reservation("a", 100, false), reservation("b", 300, true)]).await;
    let commitment = json!({
        "change_timestamp": "2025-01-01 00:00:00", "project_id": "p", "capacity_commitment_id": "1",
        "action": "CREATE", "state": "ACTIVE", "slot_count": 250,
    });
    import(&store, &[commitment]).await;
    let catalog = Catalog::new(&store).with_as_of(time("2026-01-01T00:02:00Z"));
    let columns = "reservation_id, labels, autoscale, slots_max_assigned, is_creation_region, period_autoscale_slot_seconds, \
        ARRAY_LENGTH(per_second_details), per_second_details[SAFE_OFFSET(45)].slots_max_assigned, per_second_details[SAFE_OFFSET(45)].lent_slots";
    assert_eq!(
        googlesql(&catalog, &format!("SELECT {columns} FROM {TIMELINE} ORDER BY 1, period_start"))
            .await,
        [
            "p:US.a|[{key: k, value: a}]|NULL|250|true|0|60|400|NULL",
            "p:US.a|[{key: k, value: a}]|NULL|250|true|0|0|NULL|NULL",
            "p:US.b|[{key: k, value: b}]|NULL|300|false|0|60|300|NULL",
            "p:US.b|[{key: k, value: b}]|NULL|300|false|0|0|NULL|NULL",
        ]
    );
    // The other reservation's baseline counts, though its rows are not asked for.
    let one = "SELECT MAX(s.slots_max_assigned) FROM `region-us.INFORMATION_SCHEMA.RESERVATION_TIMELINE_BY_PROJECT` t \
               JOIN t.per_second_details s WHERE reservation_id = 'p:US.a'";
    assert_eq!(googlesql(&catalog, one).await, ["400"]);
}

#[tokio::test]
async fn autoscaling_that_the_exports_lack_is_unknown() {
    let store = store_of(&[change("a", "CREATE", "2026-01-01 00:00:00")]).await;
    let catalog = Catalog::new(&store).with_as_of(time("2026-01-01T00:01:00Z"));
    let sql = format!("SELECT period_autoscale_slot_seconds FROM {TIMELINE}");
    assert_eq!(googlesql(&catalog, &sql).await, ["NULL"]);
    let told = with(change("a", "CREATE", "2026-01-01 00:00:00"), json!({"autoscale": null}));
    assert_eq!(import(&store, &[told]).await[0].rows.known, 1);
    assert_eq!(googlesql(&catalog, &sql).await, ["0"]);
}

#[tokio::test]
async fn after_180_days_only_minutes_with_a_change_remain() {
    let rows = [
        ("CREATE", "2025-01-01 00:00:10"),
        ("UPDATE", "2025-02-01 00:00:00"),
        ("DELETE", "2025-07-05 01:00:00"),
    ];
    let store = store_of(&rows.map(|(action, at)| change("a", action, at))).await;
    let catalog = Catalog::new(&store).with_as_of(time("2026-01-01T00:00:00Z"));
    let sql = format!("SELECT COUNT(*) FROM {TIMELINE}");
    assert_eq!(googlesql(&catalog, &sql).await, [(2 + 61).to_string()]);
    assert_eq!(
        googlesql(&catalog.with_retention(Retention::Off), &sql).await,
        [(185 * 1440 + 61).to_string()]
    );
}

#[tokio::test]
async fn filters_limit_what_is_computed() {
    let store =
        store_of(&["a", "b"].map(|name| change(name, "CREATE", "2026-01-01 00:00:00"))).await;
    let catalog = Catalog::new(&store).with_as_of(time("2026-02-01T00:00:00Z"));
    let sql = format!(
        "EXPLAIN ANALYZE SELECT * FROM {TIMELINE} WHERE FORMAT_TIMESTAMP('%F', period_start) = '2026-01-09' AND ENDS_WITH(reservation_id, '.b')"
    );
    let plan = googlesql(&catalog, &sql).await.join("\n");
    // The filter that is left is given nothing to drop.
    assert_contains(plan, "selectivity=100% (1.44 K/1.44 K)");
}
