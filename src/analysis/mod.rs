//! What is worked out from the stored views when it is asked for, and the names of all the tables.

mod bill;
mod levels;
mod metrics;
mod names;
mod query;
mod reference;
mod report;
mod slot_use;
mod span;
mod table;
mod tables;
mod timeline;

pub(crate) use self::bill::{BILL_FUNCTION, bill_table};
pub use self::bill::{Bill, Grouping, Prices, parse_billing_time};
pub(crate) use self::names::{ARCHIVE_SCHEMA, Tables, archive_names};
pub(crate) use self::query::engine;
pub use self::report::Report;
