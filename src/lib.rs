//! x
mod error;
mod import;
mod store;
pub mod views;
pub use error::{Error, InputError, Result, SqlError};
pub use import::{Import, looks_like_formula};
pub use store::{Commit, Holding, Imported, RowCounts, Status, Store};
mod generate;
mod provider;
pub use generate::Generator;
pub use provider::{Access, Catalog, Policy, Retention};
