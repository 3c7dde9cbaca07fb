//! Runs the SQL cases in `tests/slt`, where `changes` and `failovers` are the two views.
//!
//! The answers under `reference` are recorded from Google's reference implementation. Those under
//! `documented`, which it cannot run, follow from BigQuery's documentation. `SLT=name` runs only
//! the files with that in their path.

use std::path::Path;

use async_trait::async_trait;
use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use itertools::Itertools;
use slotlog::{Catalog, Error, Import, Retention, Session, Store};
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Runner};

use crate::support::time;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/slt");

struct Database(Session);

#[async_trait]
impl AsyncDB for Database {
    type Error = Error;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Error> {
        let batches = async { Ok(self.0.sql(&with_tables(sql)).await?.collect().await?) }.await;
        // An error that a case expects must not be met by a bug.
        let batches: Vec<_> = batches.inspect_err(|error: &Error| {
            assert!(!error.to_string().contains("Internal error"), "{sql}\n{error}")
        })?;
        let rows = batches.iter().flat_map(|batch| {
            (0..batch.num_rows())
                .map(|row| vec![batch.columns().iter().map(|column| show(column, row)).join(" | ")])
        });
        Ok(DBOutput::Rows { types: vec![DefaultColumnType::Text], rows: rows.collect() })
    }

    async fn shutdown(&mut self) {}
}

fn with_tables(sql: &str) -> String {
    let views = [("changes", "RESERVATION_CHANGES"), ("failovers", "FAILOVER_HISTORY")];
    let used = views.iter().filter(|(name, _)| sql.contains(name));
    let used = used
        .map(|(name, view)| {
            format!("{name} AS (SELECT * FROM `region-*`.INFORMATION_SCHEMA.{view})")
        })
        .join(", ");
    match sql.strip_prefix("WITH ") {
        _ if used.is_empty() => sql.to_owned(),
        Some(rest) => format!("WITH {used}, {rest}"),
        None => format!("WITH {used} {sql}"),
    }
}

/// A value as `show` in `reference.py` writes it.
fn show(array: &dyn Array, row: usize) -> String {
    let options = FormatOptions::new()
        .with_timestamp_format(Some("%Y-%m-%dT%H:%M:%S%.6f"))
        .with_timestamp_tz_format(Some("%Y-%m-%dT%H:%M:%S%.6fZ"))
        .with_time_format(Some("%H:%M:%S%.6f"));
    let plain = || ArrayFormatter::try_new(array, &options).unwrap().value(row).to_string();
    match array.data_type() {
        _ if array.is_null(row) => "NULL".to_owned(),
        DataType::Utf8View => serde_json::to_string(&plain()).unwrap(),
        DataType::Binary => format!("0x{}", plain()),
        DataType::Decimal128(38, 9) => format!("{}n", plain()),
        DataType::Float64 => format!(
            "{:?}",
            format!("{:.11e}", array.as_primitive::<Float64Type>().value(row))
                .parse::<f64>()
                .unwrap()
                + 0.0
        ),
        DataType::List(_) => {
            let elements = array.as_list::<i32>().value(row);
            format!("[{}]", (0..elements.len()).map(|element| show(&elements, element)).join(", "))
        }
        DataType::Struct(fields) => {
            let fields = fields.iter().zip(array.as_struct().columns());
            format!(
                "{{{}}}",
                fields
                    .map(|(field, column)| format!("{}: {}", field.name(), show(column, row)))
                    .join(", ")
            )
        }
        DataType::Int64
        | DataType::Boolean
        | DataType::Date32
        | DataType::Timestamp(..)
        | DataType::Time64(_) => plain(),
        other => panic!("no GoogleSQL type that a case can show is {other}"),
    }
}

async fn run_folder(name: &str) {
    let store = Store::in_memory().with_block_rows(3);
    let import = Import::new(&store).with_region("us").unwrap();
    import.add_path(Path::new(FOLDER).join("data")).await.unwrap().commit().await.unwrap();
    let catalog = Catalog::new(&store)
        .with_retention(Retention::Off)
        .with_as_of(time("2026-04-01T03:00:00Z"));

    let (wanted, mut failures) = (std::env::var("SLT").unwrap_or_default(), Vec::new());
    for file in
        Path::new(FOLDER).join(name).read_dir().unwrap().map(|entry| entry.unwrap().path()).sorted()
    {
        if !file.to_str().unwrap().contains(&wanted) {
            continue;
        }
        let mut runner = Runner::new(|| async { Ok(Database(Session::new(catalog.clone()))) });
        runner.with_normalizer(|line| line.trim().to_owned());
        for record in sqllogictest::parse_file(&file).unwrap() {
            failures.extend(
                runner
                    .run_async(record)
                    .await
                    .err()
                    .map(|failure| failure.display(false).to_string()),
            );
        }
    }
    assert!(failures.is_empty(), "{} cases failed:\n{}", failures.len(), failures.join("\n"));
}

#[tokio::test(flavor = "multi_thread")]
async fn answers_equal_the_reference_implementations() {
    run_folder("reference").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn answers_follow_the_documentation() {
    run_folder("documented").await;
}
