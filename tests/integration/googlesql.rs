//! What the SQL cases cannot show: names of columns, parameters, hosts, limits and skipping.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int32Array, RecordBatch, StringArray, StructArray};
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::prelude::SessionContext;
use slotlog::{Catalog, Session, Store};

use crate::scan::{metric, unread_store};
use crate::support::{googlesql, lines, query, time, try_googlesql};

fn no_views() -> Catalog {
    Catalog::new(&Store::in_memory())
}

async fn rows(session: &mut Session, sql: &str) -> Vec<String> {
    lines(&session.sql(sql).await.unwrap().collect().await.unwrap())
}

#[tokio::test]
async fn columns_are_named_as_bigquery_names_them() {
    for (sql, names) in [
        (
            "SELECT 1 AS SlotHours, 1 + 1, s.A, 2, S, `x y` FROM (SELECT STRUCT(1 AS a) AS s, 1 `x y`)",
            "SlotHours f0_ A f1_ S x y",
        ),
        (
            "SELECT * FROM (SELECT 5 AS v, 1 AS k) a JOIN (SELECT 1 AS k, 2 AS V) b USING (k)",
            "k v V_1",
        ),
        ("SELECT * FROM UNNEST([1]) WITH OFFSET", "f0_ offset"),
        ("SELECT AS STRUCT 1 a, 2", "a f0_"),
        (
            "SELECT l[OFFSET(0)].Key, l[OFFSET(0)], CURRENT_DATE FROM (SELECT [STRUCT(1 AS key)] l)",
            "Key f0_ f1_",
        ),
        ("SELECT 1 First UNION ALL SELECT 2 Second ORDER BY first", "First"),
    ] {
        let batches = Session::new(no_views()).sql(sql).await.unwrap().collect().await.unwrap();
        assert_eq!(
            itertools::join(batches[0].schema().fields().iter().map(|field| field.name()), " "),
            names
        );
    }
}

#[tokio::test]
async fn parameters_are_values_and_never_text() {
    let mut session = Session::new(no_views());
    session.set_parameter("Name", "' OR TRUE --").unwrap();
    session.set_parameter("n", 1_i32).unwrap();
    session.parse_parameter("day", "STRING", "2026-01-02").unwrap();
    session.parse_parameter("ids", "ARRAY<INT64>", "[1, \"2\"]").unwrap();
    session.parse_parameter("none", "TIMESTAMP", "NULL").unwrap();
    let sql = "SELECT @name, '@name', DATE '2026-01-02' = @day, x, @none FROM UNNEST(@ids) x ORDER BY x DESC LIMIT @n";
    assert_eq!(rows(&mut session, sql).await, ["' OR TRUE --|@name|true|2|NULL"]);
}

#[tokio::test]
async fn a_hosts_tables_can_be_read_and_its_own_sql_keeps_its_meaning() {
    // The second struct is NULL, and its field has a filler.
    let reasons: ArrayRef = Arc::new(StringArray::from(vec!["quota", "filler"]));
    let errors = StructArray::new(
        vec![Field::new("reason", DataType::Utf8, false)].into(),
        vec![reasons],
        Some(vec![true, false].into()),
    );
    let jobs = RecordBatch::try_from_iter([
        ("Slots", Arc::new(Int32Array::from(vec![7, 8])) as _),
        ("error", Arc::new(errors) as _),
    ]);
    let context = SessionContext::new();
    context.register_batch("jobs", jobs.unwrap()).unwrap();
    query(&context, "CREATE VIEW halves AS SELECT coalesce(\"Slots\" / 2, 0) AS half FROM jobs")
        .await;

    let mut session = Session::with_context(no_views(), &context);
    assert_eq!(
        rows(&mut session, "SELECT slots / 2, error.reason FROM Jobs").await,
        ["3.5|quota", "4.0|NULL"]
    );
    assert_eq!(
        rows(&mut session, "CREATE TEMP TABLE t AS SELECT * FROM halves; SELECT * FROM t").await,
        ["3", "4"]
    );
    assert_eq!(query(&context, "SELECT 7 / 2, concat('a', NULL)").await, ["3|a"]);
    assert!(!context.table_exist("t").unwrap());
}

#[tokio::test]
async fn filters_as_people_write_them_skip_data() {
    for script in [
        "$ change_timestamp > TIMESTAMP_SUB(CURRENT_TIMESTAMP(), INTERVAL 1 DAY)",
        "$ change_timestamp >= CURRENT_TIMESTAMP() - INTERVAL 1 DAY",
        "DECLARE since DEFAULT TIMESTAMP '2026-02-28'; $ change_timestamp >= since",
        "$ change_timestamp BETWEEN '2026-02-01' AND '2026-02-02'",
        "$ DATE(change_timestamp) = '2026-02-01'",
        "$ DATE(change_timestamp, 'America/Los_Angeles') >= CURRENT_DATE() - 1",
        "$ TIMESTAMP_TRUNC(change_timestamp, DAY) IN ('2026-02-01')",
        "$ EXTRACT(DATE FROM change_timestamp) = DATE_SUB(CURRENT_DATE, INTERVAL 9 DAY)",
        "DECLARE name DEFAULT 'support-etl'; $ name IS NULL OR reservation_name = name",
        "$ user_email LIKE '%@example.com' AND EXISTS (SELECT 1 FROM UNNEST(labels) WHERE value = 'none')",
    ] {
        let select = "EXPLAIN ANALYZE WITH c AS (SELECT * FROM slotlog.reservation_changes) SELECT change_timestamp FROM c WHERE";
        let catalog = Catalog::new(&unread_store().await).with_as_of(time("2026-03-01T00:00:00Z"));
        let plan = googlesql(&catalog, &script.replace('$', select)).await.join("\n");
        assert!(
            metric(&plan, "rows_decoded") < 6_000.0 && !plan.contains("FilterExec"),
            "{script}\n{plan}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn what_is_within_the_limits_runs() {
    let chain = |count, item: &dyn Fn(usize) -> String, separator| {
        itertools::join((0..count).map(item), separator)
    };
    for (sql, expected) in [
        (format!("SELECT {} FROM UNNEST([1]) x", chain(200, &|_| "x".into(), " + ")), "200"),
        (format!("SELECT {}x{} FROM UNNEST([1]) x", "ABS(".repeat(95), ")".repeat(95)), "1"),
        (
            format!(
                "SELECT {}x{} FROM UNNEST([1]) x",
                "IFNULL(NULLIF(".repeat(30),
                ", 0), x + 1)".repeat(30)
            ),
            "1",
        ),
        (
            format!(
                "SELECT COUNT(*) FROM UNNEST([1]) x WHERE {}",
                chain(2_000, &|n| format!("x = {n}"), " OR ")
            ),
            "1",
        ),
        (
            format!("SELECT x IN ({}) FROM UNNEST([1]) x", chain(20_000, &|n| n.to_string(), ", ")),
            "true",
        ),
        (
            format!(
                "SELECT SUM(x) FROM ({})",
                chain(1_000, &|n| format!("SELECT {n} x"), " UNION ALL ")
            ),
            "499500",
        ),
        (
            format!(
                "WITH t0 AS (SELECT 0 x), {} SELECT x FROM t100",
                chain(100, &|n| format!("t{} AS (SELECT MAX(x) + 1 x FROM t{n})", n + 1), ", ")
            ),
            "100",
        ),
        (format!("{}SELECT 1 x{}", "SELECT x FROM (".repeat(90), ")".repeat(90)), "1"),
        ("SELECT COUNT(*) FROM UNNEST(GENERATE_ARRAY(1, 1048575))".to_owned(), "1048575"),
    ] {
        assert_eq!(
            try_googlesql(&no_views(), &sql)
                .await
                .map_err(|error| format!("{:.200}", error.to_string()))
                .unwrap(),
            [expected],
            "{sql:.60}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn what_is_past_a_limit_is_refused() {
    let doubling = itertools::join(
        (0..60).map(|n| format!("t{} AS (SELECT * FROM t{n} UNION ALL SELECT * FROM t{n})", n + 1)),
        ", ",
    );
    let squaring = itertools::join(
        (0..60)
            .map(|n| format!("CREATE TEMP FUNCTION f{}(x INT64) AS (f{n}(x) * f{n}(x));", n + 1)),
        "",
    );
    for sql in [
        format!("SELECT 1{}", " ".repeat(1 << 20)),
        format!("SELECT {}1{}", "(".repeat(100_000), ")".repeat(100_000)),
        format!("SELECT 1{}", " + 1".repeat(200_000)),
        format!("SELECT 1{}", " + 1".repeat(4_000)),
        format!("SELECT {}TRUE", "NOT ".repeat(4_000)),
        format!("SELECT [1]{}", "[OFFSET(0)]".repeat(50_000)),
        format!("SELECT JSON '1'{}", ".a".repeat(100_000)),
        format!("SELECT {}1{}", "CASE WHEN TRUE THEN ".repeat(1_000), " END".repeat(1_000)),
        format!("SELECT CAST(NULL AS {}INT64{})", "ARRAY<".repeat(2_000), "> ".repeat(2_000)),
        format!("SELECT 1{}", " UNION ALL SELECT 1".repeat(50_000)),
        format!("SELECT 1 FROM (SELECT 1){}", ", (SELECT 1)".repeat(4_000)),
        format!("{}SELECT 1;{}", "BEGIN ".repeat(10_000), "END;".repeat(10_000)),
        format!("SELECT 1 FROM UNNEST([1]) x GROUP BY CUBE (x{})", ", x + 1".repeat(60)),
        format!("WITH t0 AS (SELECT 1), {doubling} SELECT * FROM t60"),
        format!(
            "CREATE TEMP FUNCTION f0(x INT64) AS (x); {squaring} SELECT f60(x) FROM UNNEST([1]) x"
        ),
        "SELECT GENERATE_ARRAY(1, 9223372036854775807)".to_owned(),
        "SELECT GENERATE_TIMESTAMP_ARRAY('2000-01-01', '2100-01-01', INTERVAL 1 SECOND)".to_owned(),
        "SELECT LPAD('a', 9223372036854775807)".to_owned(),
    ] {
        let error = try_googlesql(&no_views(), &sql)
            .await
            .map(drop)
            .expect_err(&format!("{sql:.60}"))
            .to_string();
        assert!(error.contains("limit") && error.len() < 2_000, "{sql:.60}\n{error:.300}");
    }
}

#[test]
fn the_manual_lists_exactly_the_functions_that_there_are() {
    let manual = include_str!("../../docs/googlesql.md");
    let section = manual.split("\n## ").find(|section| section.starts_with("Functions")).unwrap();
    let rows = section.lines().filter(|line| line.starts_with("| "));
    let listed: BTreeSet<&str> = rows.flat_map(|row| row.split('`').skip(1).step_by(2)).collect();
    assert_eq!(Vec::from_iter(listed), slotlog::function_names());
}
