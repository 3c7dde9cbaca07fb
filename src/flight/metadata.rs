//! Answers what JDBC and ADBC tools ask about the server, its catalogs and its tables.

use arrow_flight::error::FlightError;
use arrow_flight::sql::metadata::{SqlInfoDataBuilder, XdbcTypeInfo, XdbcTypeInfoDataBuilder};
use arrow_flight::sql::{Command, Nullable, Searchable, SqlInfo, XdbcDataType};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use tonic::Status;

use super::results::portable;
use crate::analysis::{ARCHIVE_SCHEMA, archive_names};
use crate::provider::Catalog;
use crate::views::Served;

const TABLE_TYPE: &str = "VIEW";

pub(super) async fn answer(command: Command, catalog: &Catalog) -> Result<RecordBatch, Status> {
    let (catalog, statement) = catalog.begin_statement().await?;
    let projects = catalog.projects(&statement.snapshot);
    // A catalog, a schema and a table, joined by dots, are a name that GoogleSQL takes.
    let mut schemas = vec![("", ARCHIVE_SCHEMA.to_owned())];
    for &project in &projects {
        let regions = catalog.region_qualifiers(&statement.snapshot, project).into_iter();
        schemas.extend(regions.map(|region| (project, format!("{region}.INFORMATION_SCHEMA"))));
    }
    Ok(match command {
        Command::CommandGetCatalogs(asked) => {
            let mut rows = asked.into_builder();
            projects.into_iter().chain([""]).for_each(|project| rows.append(project));
            rows.build()?
        }
        Command::CommandGetDbSchemas(asked) => {
            let mut rows = asked.into_builder();
            schemas.iter().for_each(|(project, schema)| rows.append(project, schema));
            rows.build()?
        }
        Command::CommandGetTables(asked) => {
            let mut rows = asked.into_builder();
            for name in archive_names() {
                let columns = portable(&catalog.archive_table(&name)?.schema());
                rows.append("", ARCHIVE_SCHEMA, name, TABLE_TYPE, &columns)?;
            }
            for view in Served::all() {
                let columns = portable(&view.schema());
                for (project, schema) in &schemas[1..] {
                    rows.append(project, schema, view.name(), TABLE_TYPE, &columns)?;
                }
            }
            rows.build()?
        }
        Command::CommandGetTableTypes(asked) => {
            let mut rows = asked.into_builder();
            rows.append(TABLE_TYPE);
            rows.build()?
        }
        Command::CommandGetSqlInfo(asked) => asked.into_builder(&server().build()?).build()?,
        Command::CommandGetXdbcTypeInfo(asked) => asked.into_builder(&types().build()?).build()?,
        Command::CommandGetPrimaryKeys(_) => {
            no_keys("catalog_name db_schema_name table_name column_name key_name key_sequence")
        }
        Command::CommandGetExportedKeys(_)
        | Command::CommandGetImportedKeys(_)
        | Command::CommandGetCrossReference(_) => no_keys(
            "pk_catalog_name pk_db_schema_name pk_table_name pk_column_name \
             fk_catalog_name fk_db_schema_name fk_table_name fk_column_name \
             key_sequence fk_key_name pk_key_name update_rule delete_rule",
        ),
        other => return Err(FlightError::NotYetImplemented(other.type_url().to_owned()).into()),
    })
}

fn server() -> SqlInfoDataBuilder {
    let mut info = SqlInfoDataBuilder::new();
    info.append(SqlInfo::FlightSqlServerName, "slotlog");
    info.append(SqlInfo::FlightSqlServerVersion, env!("CARGO_PKG_VERSION"));
    info.append(SqlInfo::FlightSqlServerArrowVersion, datafusion::arrow::ARROW_VERSION);
    info.append(SqlInfo::FlightSqlServerReadOnly, true);
    info.append(SqlInfo::FlightSqlServerSql, true);
    info.append(SqlInfo::FlightSqlServerSubstrait, false);
    info.append(SqlInfo::FlightSqlServerTransaction, 0);
    info.append(SqlInfo::SqlIdentifierQuoteChar, "`");
    info.append(SqlInfo::SqlCatalogTerm, "project");
    info.append(SqlInfo::SqlCatalogAtStart, true);
    info
}

fn types() -> XdbcTypeInfoDataBuilder {
    let mut types = XdbcTypeInfoDataBuilder::new();
    for (name, data_type) in [
        ("BOOL", XdbcDataType::XdbcBit),
        ("INT64", XdbcDataType::XdbcBigint),
        ("FLOAT64", XdbcDataType::XdbcDouble),
        ("NUMERIC", XdbcDataType::XdbcNumeric),
        ("STRING", XdbcDataType::XdbcVarchar),
        ("BYTES", XdbcDataType::XdbcVarbinary),
        ("DATE", XdbcDataType::XdbcDate),
        ("TIME", XdbcDataType::XdbcTime),
        ("TIMESTAMP", XdbcDataType::XdbcTimestamp),
    ] {
        types.append(XdbcTypeInfo {
            type_name: name.to_owned(),
            data_type,
            sql_data_type: data_type,
            nullable: Nullable::NullabilityNullable,
            searchable: Searchable::Full,
            ..XdbcTypeInfo::default()
        });
    }
    types
}

/// No rows, in the columns that Flight SQL prescribes.
fn no_keys(columns: &str) -> RecordBatch {
    let fields = columns.split(' ').map(|name| match name {
        "key_sequence" => Field::new(name, DataType::Int32, false),
        "update_rule" | "delete_rule" => Field::new(name, DataType::UInt8, false),
        _ => {
            let is_required = name.ends_with("table_name") || name.ends_with("column_name");
            Field::new(name, DataType::Utf8, !is_required)
        }
    });
    RecordBatch::new_empty(Schema::new(Vec::from_iter(fields)).into())
}
