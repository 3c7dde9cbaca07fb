//! The scan against a plain in-memory table of the same rows, and what it skips.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::datasource::MemTable;
use datafusion::prelude::{SessionConfig, SessionContext};
use rand::prelude::*;
use slotlog::views::{self, RESERVATION_CHANGES, Type};
use slotlog::{Catalog, Generator, Import, Retention, Store};

use crate::support::{assert_contains, host, query, time, time_and_key};

fn generator(rows: u64, seed: u64) -> Generator {
    Generator::new(rows)
        .with_seed(seed)
        .with_project("p")
        .with_days(60)
        .with_end(time("2026-03-01T00:00:00Z"))
}

/// Two histories with the same names, so that a name recurs in several projects.
fn batches(seed: u64) -> Vec<RecordBatch> {
    let generators = [generator(900, seed), generator(300, seed + 1).with_project("q")];
    generators
        .iter()
        .flat_map(|generator| generator.batches(&RESERVATION_CHANGES).unwrap())
        .collect()
}

/// A store of many small blocks, written by overlapping imports, and a context whose table `plain`
/// has the same rows.
pub(crate) async fn store_and_plain(seed: u64) -> (Store, SessionContext) {
    let (batches, mut random) = (batches(seed), StdRng::seed_from_u64(seed));
    let store = Store::in_memory().with_block_rows(24);
    let pieces = batches
        .iter()
        .flat_map(|batch| (0..batch.num_rows() - 9).step_by(70).map(|row| batch.slice(row, 9)));
    for rows in [Vec::from_iter(pieces), batches.clone()] {
        Import::new(&store).add_batches(rows).await.unwrap().commit().await.unwrap();
    }
    let config = SessionConfig::new()
        .with_target_partitions(random.random_range(2..5))
        .with_batch_size(random.random_range(4..20));
    let context = SessionContext::new_with_config(config);
    let plain = MemTable::try_new(RESERVATION_CHANGES.archive_schema(), vec![batches]).unwrap();
    context.register_table("plain", Arc::new(plain)).unwrap();
    (store, context)
}

pub(crate) fn random_time(random: &mut StdRng) -> String {
    format!(
        "2026-0{}-{:02} {:02}:00:00",
        random.random_range(1..3),
        random.random_range(1..29),
        random.random_range(0..24)
    )
}

fn filter(random: &mut StdRng, depth: u32) -> String {
    let name = ["analytics-etl", "finance-dashboards", "research-reports", "sales-batch", "none"]
        .choose(random)
        .unwrap();
    let comparison = ["=", "<", "<=", ">", ">=", "<>"].choose(random).unwrap();
    let (slots, time) = (50 * random.random_range(0..12), random_time(random));
    match random.random_range(0..if depth == 0 { 15 } else { 20 }) {
        0 => format!("reservation_name = '{name}'"),
        1 => format!("reservation_name {comparison} '{name}'"),
        2 => format!("reservation_name IN ('{name}', 'marketing-adhoc', 'platform-ml', 'x')"),
        3 | 4 => format!("change_timestamp {comparison} '{time}'"),
        5 => format!(
            "change_timestamp BETWEEN TIMESTAMP '{time}' AND TIMESTAMP '{time}' + INTERVAL '9 days'"
        ),
        6 => format!("autoscale['current_slots'] {comparison} {slots}"),
        7 => format!(
            "autoscale['current_slots'] {comparison} autoscale['max_slots'] * 0.5 + slot_capacity"
        ),
        8 => format!("slot_capacity {comparison} {slots}"),
        9 => "user_email <> 'google'".to_owned(),
        10 => [
            "autoscale IS NULL",
            "scheduling_policy IS NOT NULL",
            "autoscale['current_slots'] IS NULL",
        ]
        .choose(random)
        .unwrap()
        .to_string(),
        11 => "array_has(reservation_group_path, 'prod-group')".to_owned(),
        12 => "labels[1]['value'] = 'prod'".to_owned(),
        13 => format!("project_id {comparison} 'p'"),
        14 => format!("date_part('hour', change_timestamp) {comparison} 12"),
        15 => format!("NOT ({})", filter(random, depth - 1)),
        16 => format!("({} OR {})", filter(random, depth - 1), filter(random, depth - 1)),
        _ => format!("{} AND {}", filter(random, depth - 1), filter(random, depth - 1)),
    }
}

const OUTPUTS: [&str; 9] = [
    "reservation_name",
    "change_timestamp",
    "project_id",
    "autoscale",
    "autoscale['current_slots']",
    "scheduling_policy['max_slots']",
    "labels",
    "ignore_idle_slots",
    "slot_capacity + 1",
];

const ORDERS: [&[&str]; 6] = [
    &[],
    &["change_timestamp"],
    &["reservation_name", "change_timestamp"],
    &["reservation_name", "project_id", "change_timestamp"],
    &["project_id", "reservation_name"],
    &["autoscale['current_slots']", "change_timestamp"],
];

#[tokio::test(flavor = "multi_thread")]
async fn random_queries_give_the_rows_of_a_plain_table() {
    let tables = [
        ("slotlog.reservation_changes", "TRUE"),
        ("p.\"region-us\".reservation_changes", "project_id = 'p' AND region = 'us'"),
        ("q.\"region-*\".reservation_changes", "project_id = 'q'"),
    ];
    let mut rows_compared = 0;
    for seed in 0..4 {
        let (store, context) = store_and_plain(seed).await;
        Catalog::new(&store).with_retention(Retention::Off).register(&context).unwrap();
        let random = &mut StdRng::seed_from_u64(seed);
        for _ in 0..80 {
            let (table, scope) = tables.choose(random).unwrap();
            let filter =
                if random.random_bool(0.85) { filter(random, 2) } else { "TRUE".to_owned() };
            let order = ORDERS.choose(random).unwrap();
            let count = random.random_range(1..5);
            let outputs = order.iter().chain(OUTPUTS.choose_multiple(random, count)).enumerate();
            let outputs =
                Vec::from_iter(outputs.map(|(index, output)| format!("{output} AS c{index}")))
                    .join(", ");
            let directions =
                [["ASC"; 3], ["DESC"; 3], ["ASC", "DESC", "ASC"]].choose(random).unwrap();
            let keys = Vec::from_iter(
                (0..order.len()).map(|index| format!("c{index} {}", directions[index])),
            );
            let order_by = if keys.is_empty() {
                String::new()
            } else {
                format!("ORDER BY {}", keys.join(", "))
            };
            let limit = *[1, 7, 100, usize::MAX].choose(random).unwrap();
            let limit_clause =
                if limit == usize::MAX { String::new() } else { format!("LIMIT {limit}") };

            let sql =
                format!("SELECT {outputs} FROM {table} WHERE {filter} {order_by} {limit_clause}");
            let ours = query(&context, &sql).await;
            let plain = format!("FROM plain WHERE {scope} AND {filter}");
            let mut all = query(&context, &format!("SELECT {outputs} {plain} {order_by}")).await;

            // Ties and limits leave a choice of rows, but not of their keys.
            let keys = |rows: &[String]| {
                Vec::from_iter(
                    rows.iter()
                        .take(limit)
                        .map(|row| Vec::from_iter(row.split('|').take(order.len())).join("|")),
                )
            };
            assert!(ours.len() <= limit, "{sql}");
            assert_eq!(keys(&ours), keys(&all), "{sql}");
            for row in &ours {
                all.swap_remove(
                    all.iter()
                        .position(|other| other == row)
                        .unwrap_or_else(|| panic!("{row} in {sql}")),
                );
            }
            rows_compared += ours.len();

            let totals = "SELECT count(*), min(change_timestamp), max(change_timestamp)";
            let sql = format!("{totals} FROM {table} WHERE {filter}");
            assert_eq!(
                query(&context, &sql).await,
                query(&context, &format!("{totals} {plain}")).await,
                "{sql}"
            );
        }
    }
    assert!(rows_compared > 10_000, "the queries are too selective: {rows_compared}");
}

#[tokio::test(flavor = "multi_thread")]
async fn every_view_gives_the_rows_of_a_plain_table() {
    for (seed, &view) in (0..).zip(views::ALL) {
        let random = &mut StdRng::seed_from_u64(seed);
        let history = generator(300, seed).with_reservations(40).with_job_seconds(1500);
        let batches = Vec::from_iter(history.with_days(90).batches(view).unwrap());
        let store = Store::in_memory().with_block_rows(32);
        let halves = Vec::from_iter(
            batches.iter().map(|own| own.slice(own.num_rows() / 2, own.num_rows() / 3)),
        );
        for rows in [halves, batches.clone()] {
            Import::new(&store).add_batches(rows).await.unwrap().commit().await.unwrap();
        }
        let context = SessionContext::new_with_config(SessionConfig::new().with_batch_size(50));
        Catalog::new(&store).register(&context).unwrap();
        let plain = MemTable::try_new(view.archive_schema(), vec![batches]).unwrap();
        context.register_table("plain", Arc::new(plain)).unwrap();

        let [time, key] = time_and_key(view);
        let mut samples = Vec::new();
        for column in view
            .columns()
            .iter()
            .filter(|own| !matches!(own.data_type, Type::Array(_) | Type::Struct(_) | Type::Bool))
        {
            let sql = format!(
                "SELECT DISTINCT {0} FROM plain WHERE {0} IS NOT NULL ORDER BY 1",
                column.name
            );
            samples.push((column.name, query(&context, &sql).await));
        }
        samples.retain(|(_, values)| !values.is_empty());
        let comparison = |random: &mut StdRng, wanted: Option<&str>| {
            let found = samples.iter().find(|(name, _)| Some(*name) == wanted);
            let (name, values) = found.or(samples.choose(random)).unwrap();
            let operator = ["=", "<", "<=", ">", ">=", "<>"].choose(random).unwrap();
            format!("{name} {operator} '{}'", values.choose(random).unwrap())
        };
        let order = format!("{time}, {key}, project_id");
        for round in 0..36 {
            let first = *[Some(time), Some(time), Some(key), None].choose(random).unwrap();
            let mut filter = comparison(random, first);
            if random.random() {
                filter += &format!(
                    " {} {}",
                    ["AND", "OR"].choose(random).unwrap(),
                    comparison(random, None)
                );
            }
            let (other, from) =
                (samples.choose(random).unwrap().0, format!("FROM $t WHERE {filter}"));
            let sql = match round % 6 {
                0 => format!("SELECT * {from} ORDER BY {order}"),
                1 => format!("SELECT {time} {from} ORDER BY 1 DESC LIMIT 5"),
                2 => format!(
                    "SELECT {other}, date_trunc('day', {time}), count(*), min({time}) {from} GROUP BY 1, 2 ORDER BY 1, 2"
                ),
                3 => format!("SELECT {key}, max({time}) {from} GROUP BY 1 ORDER BY 1"),
                4 => format!(
                    "SELECT lag({time}) OVER (PARTITION BY {key}, project_id, region ORDER BY {time}) {from} ORDER BY 1"
                ),
                _ => format!("SELECT count(*) FROM (SELECT {time} {from} LIMIT 40)"),
            };
            let ours = query(&context, &sql.replace("$t", &format!("slotlog.{view:?}"))).await;
            assert_eq!(ours, query(&context, &sql.replace("$t", "plain")).await, "{view:?}: {sql}");
        }
    }
}

/// A store of 60,000 rows that nothing has read yet.
pub(crate) async fn unread_store() -> Store {
    let store = Store::in_memory().with_block_rows(512);
    Import::new(&store)
        .add_batches(generator(60_000, 1).batches(&RESERVATION_CHANGES).unwrap())
        .await
        .unwrap()
        .commit()
        .await
        .unwrap();
    store
}

async fn explain(sql: &str) -> String {
    query(&host(&Catalog::new(&unread_store().await)), &format!("EXPLAIN ANALYZE {sql}"))
        .await
        .join("\n")
}

pub(crate) fn metric(plan: &str, name: &str) -> f64 {
    let value = plan.split(&format!("{name}=")).nth(1).unwrap().split([',', ']']).next().unwrap();
    value
        .strip_suffix(" K")
        .map_or_else(|| value.parse().unwrap(), |thousands| thousands.parse::<f64>().unwrap() * 1e3)
}

#[tokio::test]
async fn one_reservation_newest_first_needs_no_sort_and_no_other_rows() {
    let plan = explain("SELECT * FROM slotlog.reservation_changes WHERE reservation_name = 'support-etl' ORDER BY change_timestamp DESC").await;
    assert!(!plan.contains("SortExec") && !plan.contains("FilterExec"), "{plan}");
    assert_contains(&plan, "reversed=true");
    assert_eq!(metric(&plan, "rows_decoded"), metric(&plan, "output_rows"));
    assert!(metric(&plan, "rows_skipped_by_name") > 54_000.0, "{plan}");
}

#[tokio::test]
async fn one_day_decodes_under_a_tenth_of_the_rows() {
    let day = "change_timestamp >= '2026-02-01' AND change_timestamp < TIMESTAMP '2026-02-02'";
    let plan = explain(&format!(
        "SELECT sum(autoscale['current_slots']) FROM slotlog.reservation_changes WHERE {day}"
    ))
    .await;
    assert!(
        metric(&plan, "rows_decoded") < 6_000.0 && metric(&plan, "rows_skipped_by_time") > 54_000.0,
        "{plan}"
    );
}

#[tokio::test]
async fn a_field_is_read_without_the_rest_of_its_struct() {
    let plan = explain("SELECT max(autoscale['max_slots']) FROM slotlog.reservation_changes WHERE user_email <> 'google'").await;
    assert_contains(&plan, "columns=[autoscale.max_slots]");
    assert_eq!(metric(&plan, "rows_decoded"), 0.0);
    assert!(metric(&plan, "rows_skipped_by_run") > 59_000.0, "{plan}");
}

#[tokio::test]
async fn a_limit_stops_the_scan_and_a_count_needs_none() {
    let plan = explain("SELECT * FROM slotlog.reservation_changes LIMIT 5").await;
    assert!(metric(&plan, "rows_decoded") <= 1_000.0, "{plan}");
    assert!(
        !explain("SELECT count(*) FROM slotlog.reservation_changes")
            .await
            .contains("SlotlogScanExec")
    );
}
