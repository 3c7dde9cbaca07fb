//! DataFusion's catalog, schema and table providers over a store.

mod access;
mod catalog;
mod current;
mod function;
mod rules;
mod scan;
mod statement;
mod table;
mod vanishing;

pub use access::{Access, Policy};
pub use catalog::{Catalog, Retention};
pub(crate) use current::CurrentTable;
pub(crate) use function::function;
pub use rules::Optimizations;
pub(crate) use rules::{YieldInJoins, with_rules};
pub(crate) use scan::{History, Runs, Window, is_of_row, passed, record_batch};
pub(crate) use statement::Statement;
pub(crate) use table::{ViewTable, exact_if};

#[cfg(feature = "ballista")]
pub(crate) use self::{
    catalog::portable::PortableCatalog, rules::HideConstantsExec, scan::ScanExec,
};
