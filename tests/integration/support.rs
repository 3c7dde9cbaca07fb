//! Rows to import, and ways to read them back.

use std::io::Cursor;

use chrono::{DateTime, Utc};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::prelude::SessionContext;
use serde_json::{Value, json};
use slotlog::views::{Type, View};
use slotlog::{Catalog, Import, Imported, Session, Store};

pub(crate) fn time(text: &str) -> DateTime<Utc> {
    text.parse().unwrap()
}

/// The names of a view's time and key, which are told by never being NULL.
pub(crate) fn time_and_key(view: &View) -> [&'static str; 2] {
    let schema = view.archive_schema();
    [Type::Timestamp, Type::String].map(|wanted| {
        let mut columns = view.columns().iter().zip(schema.fields()).filter(|(column, field)| {
            column.data_type == wanted
                && !field.is_nullable()
                && !["project_id", "action"].contains(&column.name)
        });
        columns.next().unwrap().0.name
    })
}

/// A change in project `p`.
pub(crate) fn change(name: &str, action: &str, time: &str) -> Value {
    json!({"project_id": "p", "reservation_name": name, "action": action, "change_timestamp": time})
}

/// A failover in project `p`, to the US.
pub(crate) fn failover(mode: &str, start: &str, end: Option<&str>) -> Value {
    json!({
        "project_id": "p", "reservation_name": "r", "from_location": "EU", "to_location": "US",
        "failover_mode": mode, "start_time": start, "end_time": end,
        "state": if end.is_some() { "COMPLETED" } else { "STARTED" },
    })
}

/// `row` with more columns, or other values.
pub(crate) fn with(mut row: Value, more: Value) -> Value {
    row.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    row
}

/// Imports one file into region `us`.
pub(crate) async fn try_import(
    store: &Store,
    file: impl Into<Vec<u8>>,
) -> slotlog::Result<Vec<Imported>> {
    let import = Import::new(store).with_region("us")?;
    import.add_reader("export", Cursor::new(file.into())).await?.commit().await
}

pub(crate) async fn import(store: &Store, rows: &[Value]) -> Vec<Imported> {
    try_import(store, serde_json::to_vec(rows).unwrap()).await.unwrap()
}

pub(crate) async fn store_of(rows: &[Value]) -> Store {
    let store = Store::in_memory();
    import(&store, rows).await;
    store
}

/// A stock DataFusion context with the views added.
pub(crate) fn host(catalog: &Catalog) -> SessionContext {
    let context = SessionContext::new();
    catalog.register(&context).unwrap();
    context
}

pub(crate) async fn try_query(
    context: &SessionContext,
    sql: &str,
) -> datafusion::error::Result<Vec<String>> {
    Ok(lines(&context.sql(sql).await?.collect().await?))
}

pub(crate) async fn query(context: &SessionContext, sql: &str) -> Vec<String> {
    try_query(context, sql).await.unwrap_or_else(|error| panic!("{sql}\n{error}"))
}

/// The rows of a GoogleSQL script's last query.
pub(crate) async fn try_googlesql(catalog: &Catalog, sql: &str) -> slotlog::Result<Vec<String>> {
    Ok(lines(&Session::new(catalog.clone()).sql(sql).await?.collect().await?))
}

pub(crate) async fn googlesql(catalog: &Catalog, sql: &str) -> Vec<String> {
    try_googlesql(catalog, sql).await.unwrap_or_else(|error| panic!("{sql}\n{error}"))
}

/// A stock DataFusion query on all of a store.
pub(crate) async fn archive(store: &Store, sql: &str) -> Vec<String> {
    query(&host(&Catalog::new(store)), sql).await
}

/// Each row's values, parted by `|`.
pub(crate) fn lines(batches: &[RecordBatch]) -> Vec<String> {
    let options = FormatOptions::new().with_null("NULL");
    let mut lines = Vec::new();
    for batch in batches {
        let columns =
            batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options).unwrap());
        let columns = Vec::from_iter(columns);
        let line = |row| {
            Vec::from_iter(columns.iter().map(|column| column.value(row).to_string())).join("|")
        };
        lines.extend((0..batch.num_rows()).map(line));
    }
    lines
}

#[track_caller]
pub(crate) fn assert_contains(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

/// A number from the environment, for a longer run than usual.
pub(crate) fn setting(name: &str, usual: u64) -> u64 {
    std::env::var(name).map_or(usual, |text| text.parse().unwrap())
}

/// Rewrites a store's first manifest, as `docs/store.md` describes it.
pub(crate) fn edit_manifest(store: &std::path::Path, edit: impl FnOnce(&mut Value)) {
    let file = store.join("manifests/00000000000000000001.json");
    let mut manifest: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
    edit(&mut manifest["commit"]);
    manifest["crc32"] = crc32fast::hash(manifest["commit"].to_string().as_bytes()).into();
    std::fs::write(file, manifest.to_string()).unwrap();
}
