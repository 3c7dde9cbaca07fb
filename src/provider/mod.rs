//! DataFusion's catalog, schema and table providers over a store.

mod access;
mod catalog;
mod current;
mod host;
mod rules;
mod scan;
mod statement;
mod table;

pub use access::{Access, Policy};
pub use catalog::{Catalog, Retention};
pub(crate) use host::ARCHIVE_SCHEMA;
pub use rules::Optimizations;
pub(crate) use rules::with_rules;
pub(crate) use statement::Statement;
