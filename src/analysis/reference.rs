//! `slotlog.views` and `slotlog.columns`: the definitions, as tables.

use datafusion::arrow::array::RecordBatch;
use serde_json::json;

use super::{TABLES, Table};
use crate::error::Result;
use crate::views::Type::{self, Int64};
use crate::views::{self, ARCHIVE_COLUMNS, Column, Served, batch_of, column};

const STRING: Type = Type::String;

#[rustfmt::skip]
pub(super) static VIEWS: Table = Table {
    name: "views",
    meaning: "Each view and table that can be queried",
    columns: &[
        column("table_schema", STRING, "INFORMATION_SCHEMA or slotlog"),
        column("table_name", STRING, "Its name"),
        column("permission", STRING, "What it takes to read it under a policy"),
        column("meaning", STRING, "What a row is"),
    ],
    rows: views,
};

#[rustfmt::skip]
pub(super) static COLUMNS: Table = Table {
    name: "columns",
    meaning: "Each column of each view and table",
    columns: &[
        column("table_schema", STRING, "INFORMATION_SCHEMA or slotlog"),
        column("table_name", STRING, "The view or table"),
        column("ordinal_position", Int64, "The column's place, from 1"),
        column("column_name", STRING, "Its name"),
        column("data_type", STRING, "Its GoogleSQL type"),
        column("meaning", STRING, "What it holds"),
    ],
    rows: columns,
};

struct Entry {
    schema: &'static str,
    name: String,
    permission: Option<&'static str>,
    meaning: String,
    columns: Vec<Column>,
}

fn entries() -> impl Iterator<Item = Entry> {
    let served = Served::all().map(|view| Entry {
        schema: "INFORMATION_SCHEMA",
        name: view.name(),
        permission: Some(view.permission().name),
        meaning: view.meaning(),
        columns: view.columns(),
    });
    let archives = views::ALL.iter().map(|view| Entry {
        schema: "slotlog",
        name: view.name().to_ascii_lowercase(),
        permission: Some(view.permission.name),
        meaning: view.meaning.to_owned(),
        columns: [view.columns(), &ARCHIVE_COLUMNS].concat(),
    });
    let analyses = TABLES.iter().map(|table| Entry {
        schema: "slotlog",
        name: table.name.to_owned(),
        permission: None,
        meaning: table.meaning.to_owned(),
        columns: table.columns.to_vec(),
    });
    served.chain(archives).chain(analyses)
}

fn views() -> Result<RecordBatch> {
    let rows = entries().map(|Entry { schema, name, permission, meaning, .. }| {
        json!({"table_schema": schema, "table_name": name, "permission": permission, "meaning": meaning})
    });
    batch_of(VIEWS.columns, &Vec::from_iter(rows))
}

fn columns() -> Result<RecordBatch> {
    let rows = entries().flat_map(|Entry { schema, name, columns, .. }| {
        columns.into_iter().zip(1..).map(move |(column, position)| {
            json!({
                "table_schema": schema,
                "table_name": name,
                "ordinal_position": position,
                "column_name": column.name,
                "data_type": column.data_type.to_string(),
                "meaning": column.meaning,
            })
        })
    });
    batch_of(COLUMNS.columns, &Vec::from_iter(rows))
}
