//! The optimizer rules: each must apply where it should, and none may change an answer.

use rand::prelude::*;
use slotlog::views::{Autoscale, ReservationChange};
use slotlog::{Catalog, Import, Retention, Session, Store};

use crate::scan::{random_time, store_and_plain};
use crate::support::{assert_contains, lines, query, time};

const SWITCHES: [&str; 5] =
    ["push_into_scan", "scan_windows", "read_ends", "join_times", "aggregate_runs"];

/// Queries whose answers tied times leave as they are, each with what its plan should show.
/// `{t}` is a filtered table, `{key}` some of a series' key, `{way}` a direction and `{n}` a count.
const WITH_TIES: &[(&str, &str)] = &[
    ("SELECT change_timestamp FROM {t} ORDER BY 1 {way} LIMIT {n} OFFSET 2", "ends="),
    (
        "SELECT change_timestamp, action, autoscale.current_slots + 1 FROM {t} ORDER BY 1 {way}, 2, 3 LIMIT {n}",
        "ends=",
    ),
    (
        "SELECT * FROM {t} QUALIFY RANK() OVER (PARTITION BY {key} ORDER BY change_timestamp {way}) <= {n}",
        "of each",
    ),
    ("SELECT * FROM {t} QUALIFY DENSE_RANK() OVER (ORDER BY change_timestamp {way}) < {n}", ""),
    ("SELECT {key}, MAX(change_timestamp) FROM {t} GROUP BY ALL", "ends=newest 1 of each"),
    ("SELECT MIN(change_timestamp), MAX(change_timestamp) FROM {t} GROUP BY {key}", ""),
    ("SELECT edition, MIN(change_timestamp) FROM {t} GROUP BY 1", ""),
    ("SELECT DISTINCT {key} FROM {t}", "of each"),
    (
        "SELECT a.* FROM {t} a WHERE change_timestamp =
           (SELECT MAX(change_timestamp) FROM {t} b WHERE b.reservation_name = a.reservation_name)",
        "times=joined",
    ),
    (
        "SELECT * FROM {t} WHERE (reservation_name, change_timestamp) IN
           (SELECT (reservation_name, MIN(change_timestamp)) FROM {t} GROUP BY reservation_name)",
        "times=joined",
    ),
    (
        "SELECT change_timestamp, action FROM (SELECT MAX(change_timestamp) change_timestamp FROM {t} GROUP BY {key})
           {join} JOIN {t} USING (change_timestamp)",
        "",
    ),
    (
        "SELECT {key}, DATE(change_timestamp), MAX(slot_capacity + autoscale.current_slots), COUNT(*)
           FROM {t} GROUP BY ALL",
        "aggregate=partial",
    ),
    (
        "SELECT autoscale.current_slots, edition, COUNT(DISTINCT action), COUNTIF(slot_capacity > 100) FROM {t} GROUP BY ALL",
        "aggregate=partial",
    ),
    (
        "SELECT SUM(IF(action = 'DELETE', 0, autoscale.current_slots)), AVG(autoscale.current_slots),
           COUNTIF(autoscale.current_slots > 100), MIN(user_email), COUNT(*) FROM {t}",
        "aggregate=partial",
    ),
    (
        "SELECT SUM(IF(autoscale.current_slots < slot_capacity, DIV(1000, slot_capacity), 0)) FROM {t}",
        "aggregate=partial",
    ),
    (
        "SELECT l.value, SUM(autoscale.current_slots) FROM {t}, UNNEST(labels) l WHERE l.key != 'env' GROUP BY 1",
        "unnest, filter",
    ),
    (
        "SELECT DATE_TRUNC(DATE(change_timestamp, 'Asia/Kolkata'), WEEK), edition, MAX(slot_capacity),
           SUM(autoscale.current_slots), COUNT(DISTINCT user_email) FROM {t} GROUP BY ALL",
        "split",
    ),
    ("SELECT change_timestamp, TIMESTAMP_TRUNC(change_timestamp, DAY) FROM {t} ORDER BY 1 {way} LIMIT {n}", "split"),
    ("SELECT autoscale.current_slots, edition FROM {t} ORDER BY 1 {way}, 2 LIMIT {n}", "then=[filter]"),
    ("SELECT COUNT(*) FROM {t} a JOIN (SELECT DISTINCT edition FROM {t} WHERE max_slots > 500) USING (edition)", ""),
    (
        "SELECT change_timestamp, slot_capacity, LAG(autoscale.current_slots) OVER w, LEAD(slot_capacity, {n}) OVER w
         FROM {t} WINDOW w AS (PARTITION BY {key} ORDER BY change_timestamp {way}, slot_capacity, autoscale.current_slots DESC)",
        "sort ties",
    ),
    (
        "SELECT * FROM (SELECT change_timestamp, LAG(autoscale.current_slots) OVER w earlier FROM {t}
           WHERE reservation_name = 'analytics-etl' AND project_id = 'p'
           WINDOW w AS (ORDER BY change_timestamp, autoscale.current_slots DESC)) ORDER BY 1 {way}",
        "reversed=true",
    ),
    (
        "SELECT change_timestamp, LEAD(slot_capacity) OVER w FROM {t} QUALIFY LEAD(change_timestamp) OVER w IS NULL
         WINDOW w AS (PARTITION BY {key} ORDER BY change_timestamp, slot_capacity, autoscale.current_slots)",
        "ends=newest 1 of each",
    ),
    (
        "SELECT change_timestamp, slot_capacity, LAG(slot_capacity) OVER w, LEAD(slot_capacity, 1, -1) OVER w
         FROM {t} WINDOW w AS (PARTITION BY {key} ORDER BY change_timestamp {way}, slot_capacity)",
        "shift(",
    ),
    (
        "SELECT change_timestamp, SUM(autoscale.current_slots) OVER w, COUNT(max_slots) OVER w, COUNTIF(slot_capacity > 50) OVER w,
           MAX(autoscale.current_slots) OVER w, MIN(user_email) OVER w
         FROM {t} WINDOW w AS (PARTITION BY {key} ORDER BY change_timestamp {way}) ORDER BY reservation_name {way}, 1 {way}",
        "running",
    ),
    (
        "SELECT change_timestamp, autoscale.current_slots, ROW_NUMBER() OVER w, LAG(autoscale.current_slots) OVER w,
           LAST_VALUE(IF(autoscale.current_slots > 300, [autoscale.current_slots], NULL) IGNORE NULLS) OVER (w ROWS UNBOUNDED PRECEDING)
         FROM {t} WINDOW w AS (PARTITION BY {key} ORDER BY change_timestamp {way}, autoscale.current_slots {way})",
        "running",
    ),
    (
        "SELECT change_timestamp, total, MAX(total) OVER (PARTITION BY {key} ORDER BY change_timestamp {way}),
           ARRAY_LENGTH(ARRAY_AGG(IF(MOD(total, 100) = 0, total, NULL) IGNORE NULLS) OVER (PARTITION BY {key} ORDER BY change_timestamp))
         FROM (SELECT *, SUM(slot_capacity) OVER (PARTITION BY {key} ORDER BY change_timestamp {way}) AS total FROM {t})",
        "running",
    ),
    ("SELECT l.value, o, COUNT(*) FROM {t} LEFT JOIN UNNEST(labels) l WITH OFFSET o ON l.key = 'team' GROUP BY ALL", "unnest"),
    ("SELECT FORMAT_TIMESTAMP('%Y-%m', change_timestamp, 'Asia/Tokyo'), COUNT(*) FROM {t} GROUP BY 1", "split"),
    ("SELECT change_timestamp, g FROM {t} LEFT JOIN UNNEST(reservation_group_path) g", "unnest"),
    ("SELECT change_timestamp, key FROM {t}, UNNEST(labels) ORDER BY 1 {way}, 2 LIMIT {n}", "unnest"),
];

/// These need a history in which no two rows share a time.
const WITHOUT_TIES: &[(&str, &str)] = &[
    (
        "SELECT * FROM {t} QUALIFY ROW_NUMBER() OVER (PARTITION BY {key} ORDER BY change_timestamp {way}) = {n}",
        "of each",
    ),
    (
        "SELECT LAG(action) OVER w FROM {t} QUALIFY ROW_NUMBER() OVER w = 1
           WINDOW w AS (PARTITION BY {key} ORDER BY change_timestamp {way})",
        "",
    ),
    (
        "SELECT MAX_BY(autoscale.current_slots, change_timestamp),
           ARRAY_AGG(action ORDER BY change_timestamp DESC LIMIT 1) FROM {t} GROUP BY {key}",
        "of each",
    ),
    (
        "SELECT ARRAY_AGG(max_slots IGNORE NULLS ORDER BY change_timestamp {way} LIMIT 1) FROM {t} GROUP BY {key}",
        "",
    ),
    (
        "SELECT change_timestamp, LAG(autoscale.current_slots, {n}) OVER w, LEAD(edition) OVER w,
           LEAD(change_timestamp, {n}, TIMESTAMP '2030-01-01') OVER w
         FROM {t} WINDOW w AS (PARTITION BY {key} ORDER BY change_timestamp {way})",
        "shift(",
    ),
    (
        "SELECT change_timestamp, LAG(change_timestamp) OVER (PARTITION BY {key} ORDER BY change_timestamp)
         FROM {t} ORDER BY reservation_name {way}, change_timestamp {way} LIMIT {n}",
        "shift(",
    ),
    (
        "SELECT *, LAG(labels) OVER w FROM {t} QUALIFY action != 'DELETE' AND LEAD(change_timestamp) OVER w IS NULL
         WINDOW w AS (PARTITION BY {key} ORDER BY change_timestamp {way})",
        "shift(",
    ),
    (
        "SELECT change_timestamp, later FROM (
           SELECT *, LEAD(change_timestamp, {n}) OVER w AS later FROM (SELECT * FROM {t} QUALIFY LEAD(user_email) OVER w != user_email
             WINDOW w AS (PARTITION BY {key} ORDER BY change_timestamp))
           WINDOW w AS (PARTITION BY {key} ORDER BY change_timestamp {way})) WHERE later IS NULL",
        "shift(",
    ),
    (
        "SELECT COUNT(*), MAX(change_timestamp) FROM (SELECT * FROM {t} QUALIFY autoscale.current_slots >
           LAG(autoscale.current_slots) OVER (PARTITION BY {key} ORDER BY change_timestamp {way}))",
        "shift(",
    ),
];

fn table(random: &mut StdRng) -> String {
    let (time, slots) = (random_time(random), 50 * random.random_range(0..8));
    let filters = [
        format!("change_timestamp <= '{time}'"),
        format!("change_timestamp > '{time}'"),
        format!("autoscale.current_slots >= {slots}"),
        format!("slot_capacity <= {slots}"),
        "autoscale.current_slots >= 0.7 * autoscale.max_slots".to_owned(),
        "project_id = 'p'".to_owned(),
        "action != 'DELETE'".to_owned(),
        "reservation_name = 'analytics-etl'".to_owned(),
    ];
    let count = random.random_range(0..3);
    let chosen = filters.choose_multiple(random, count).map(|filter| format!(" AND {filter}"));
    format!("(SELECT * FROM slotlog.reservation_changes WHERE TRUE{})", String::from_iter(chosen))
}

fn filled(template: &str, random: &mut StdRng) -> String {
    let keys = ["reservation_name", "project_id", "project_id, region, reservation_name"];
    let mut sql = template
        .replace("{key}", keys.choose(random).unwrap())
        .replace("{way}", ["ASC", "DESC"].choose(random).unwrap())
        .replace("{join}", ["INNER", "LEFT", "RIGHT", "FULL"].choose(random).unwrap())
        .replace("{n}", ["1", "2", "5", "40"].choose(random).unwrap());
    while sql.contains("{t}") {
        sql = sql.replacen("{t}", &table(random), 1);
    }
    sql
}

/// Long runs in which a third of the rows tie with another, within a reservation and across them.
async fn tied_store(block_rows: usize, random: &mut StdRng) -> Store {
    let change = |number: i64| ReservationChange {
        change_timestamp: time("2026-01-01T00:00:00Z")
            + chrono::Duration::hours(random.random_range(0..1400)),
        project_id: "p".into(),
        reservation_name: ["analytics-etl", "b", "c"][number as usize % 3].into(),
        action: "UPDATE".into(),
        slot_capacity: Some(if random.random_bool(0.01) { 0 } else { 100 }),
        autoscale: Some(Autoscale { current_slots: Some(number % 400), max_slots: Some(400) }),
        ..ReservationChange::default()
    };
    let (changes, store) =
        (Vec::from_iter((0..2_000).map(change)), Store::in_memory().with_block_rows(block_rows));
    Import::new(&store)
        .with_region("us")
        .unwrap()
        .add_events(&changes)
        .await
        .unwrap()
        .commit()
        .await
        .unwrap();
    store
}

async fn answer(session: &mut Session, sql: &str) -> Vec<String> {
    let batches = async { Ok::<_, slotlog::Error>(session.sql(sql).await?.collect().await?) }.await;
    let mut rows = lines(&batches.unwrap_or_else(|error| panic!("{sql}\n{error}")));
    rows.sort();
    rows
}

#[tokio::test(flavor = "multi_thread")]
async fn no_rule_changes_an_answer() {
    let mut rows_compared = 0;
    for seed in 0..4 {
        let random = &mut StdRng::seed_from_u64(seed);
        let (store, templates) = match seed {
            0 | 1 => (store_and_plain(seed).await.0, [WITH_TIES, WITHOUT_TIES].concat()),
            _ => (tied_store(if seed == 2 { 16 } else { 1024 }, random).await, WITH_TIES.to_vec()),
        };
        let [mut on, mut off] = [(); 2].map(|()| Session::new(Catalog::new(&store)));
        for switch in SWITCHES {
            off.set_option(&format!("slotlog.{switch}"), "false").unwrap();
        }
        for (template, _) in templates.iter().cycle().take(4 * templates.len()) {
            let mut set = |key: &str, value: String| on.set_option(key, &value).unwrap();
            set(
                "datafusion.execution.batch_size",
                [3, 16, 8192].choose(random).unwrap().to_string(),
            );
            set("datafusion.execution.target_partitions", random.random_range(1..4).to_string());
            for switch in SWITCHES {
                set(&format!("slotlog.{switch}"), random.random_bool(0.9).to_string());
            }
            let sql = filled(template, random);
            let expected = answer(&mut off, &sql).await;
            assert_eq!(answer(&mut on, &sql).await, expected, "seed {seed}: {sql}");
            rows_compared += expected.len();
        }
    }
    assert!(rows_compared > 10_000, "the queries are too selective: {rows_compared}");
}

#[tokio::test]
async fn each_rule_applies_unless_it_is_switched_off() {
    let store = store_and_plain(0).await.0;
    let [mut on, mut off] = [(); 2].map(|()| Session::new(Catalog::new(&store)));
    for switch in SWITCHES {
        off.set_option(&format!("slotlog.{switch}"), "false").unwrap();
    }
    for (template, sign) in
        WITH_TIES.iter().chain(WITHOUT_TIES).filter(|(_, sign)| !sign.is_empty())
    {
        let sql = format!("EXPLAIN {template}")
            .replace("{t}", "slotlog.reservation_changes")
            .replace("{key}", "project_id, reservation_name")
            .replace("{way}", "DESC")
            .replace("{n}", "1");
        assert_contains(answer(&mut on, &sql).await.concat(), sign);
        let physical = answer(&mut off, &sql).await.pop().unwrap();
        assert!(!physical.contains(sign), "{physical}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hosts_own_sql_gains_too() {
    let (store, context) = store_and_plain(1).await;
    Catalog::new(&store).with_retention(Retention::Off).register(&context).unwrap();
    let over = "OVER (PARTITION BY project_id, reservation_name ORDER BY change_timestamp)";
    for (select, rest, sign) in [
        (format!("change_timestamp, lag(slot_capacity, -2, 7) {over}"), "", "shift(2)"),
        (format!("change_timestamp, lead(autoscale['current_slots']) {over}"), "", "shift(1)"),
        (format!("change_timestamp, lag(max_slots) IGNORE NULLS {over}"), "", "WindowAggExec"),
        (format!("change_timestamp, lead(max_slots) IGNORE NULLS {over}"), "", "WindowAggExec"),
        (format!("change_timestamp, sum(slot_capacity) {over}"), "", "running"),
        (
            format!("change_timestamp, sum(slot_capacity) FILTER (WHERE action = 'CREATE') {over}"),
            "",
            "WindowAggExec",
        ),
        (format!("change_timestamp, count(DISTINCT slot_capacity) {over}"), "", "WindowAggExec"),
        ("action".into(), &*format!("QUALIFY row_number() {over} <= 2"), "ends=oldest 2 of each"),
        (
            "last_value(action ORDER BY change_timestamp)".into(),
            "GROUP BY reservation_name",
            "ends=newest",
        ),
        ("date_trunc('day', change_timestamp), count(*)".into(), "GROUP BY 1", "then=[split]"),
        ("edition, sum(autoscale['current_slots'])".into(), "GROUP BY 1", "aggregate=partial"),
        ("change_timestamp, unnest(reservation_group_path)".into(), "", "then=[unnest]"),
    ] {
        let [ours, plain] = ["slotlog.reservation_changes", "plain"]
            .map(|table| format!("SELECT {select} FROM {table} {rest}"));
        let sorted = async |sql| Vec::from_iter(itertools::sorted(query(&context, sql).await));
        assert_eq!(sorted(&ours).await, sorted(&plain).await, "{ours}");
        assert_contains(query(&context, &format!("EXPLAIN {ours}")).await.concat(), sign);
    }
}
