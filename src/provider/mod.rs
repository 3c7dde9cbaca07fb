//! DataFusion's catalog, schema and table providers over a store.

mod access;
mod catalog;
mod host;
mod scan;
mod statement;
mod table;

pub use access::{Access, Policy};
pub use catalog::{Catalog, Retention};
pub(crate) use host::ARCHIVE_SCHEMA;
pub(crate) use statement::Statement;
