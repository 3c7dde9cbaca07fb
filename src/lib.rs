//! BigQuery's reservation and failover history, kept for good and served through
//! [Apache DataFusion](datafusion).
//!
//! | To | Use |
//! |---|---|
//! | keep a history | [`Store`] |
//! | add exports, record batches or typed events to it | [`Import`] |
//! | choose what shows, and to whom | [`Catalog`] |
//! | add the views to your own `SessionContext` | [`Catalog::register`] |
//! | query them in GoogleSQL | [`Session`] |
//! | make up a history | [`Generator`] |
//!
//! # Adding the views to a `SessionContext`
//!
//! ```
//! use datafusion::prelude::SessionContext;
//! use slotlog::views::ReservationChange;
//! use slotlog::{Catalog, Import, Store};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let store = Store::in_memory(); // or Store::open("slotlog-store").await?
//! let context = SessionContext::new();
//! Catalog::new(&store).register(&context)?;
//!
//! let created = ReservationChange {
//!     change_timestamp: "2026-03-15T14:20:00Z".parse()?,
//!     project_id: "admin".into(),
//!     reservation_name: "etl".into(),
//!     action: "CREATE".into(),
//!     ..Default::default()
//! };
//! Import::new(&store).with_region("us")?.add_events(&[created]).await?.commit().await?;
//!
//! let changes = context.sql(r#"SELECT * FROM admin."region-us".reservation_changes"#).await?;
//! assert_eq!(changes.count().await?, 1);
//! # Ok(()) }
//! ```
//!
//! # Cargo features
//!
//! Both are on by default, and an embedder needs neither.
//!
//! - `cli`: the `slotlog` program.
//! - `javascript`: `CREATE TEMP FUNCTION ... LANGUAGE js`.

mod analysis;
#[cfg(feature = "ballista")]
mod cluster;
mod error;
#[cfg(feature = "flight")]
mod flight;
mod generate;
mod googlesql;
mod import;
mod provider;
mod session;
mod store;
#[cfg(feature = "sync")]
mod sync;
pub mod views;

pub use datafusion;

pub use crate::analysis::{Bill, Grouping, Prices, Report};
#[cfg(feature = "ballista")]
pub use crate::cluster::ClusterNode;
pub use crate::error::{Error, InputError, Result, SqlError};
#[cfg(feature = "flight")]
pub use crate::flight::FlightServer;
pub use crate::generate::Generator;
pub use crate::googlesql::function_names;
pub use crate::import::Import;
pub use crate::provider::{Access, Catalog, Optimizations, Policy, Retention};
pub use crate::session::{Outcome, Script, Session};
pub use crate::store::{Checked, Commit, Holding, Imported, RowCounts, Status, Store};
#[cfg(feature = "sync")]
pub use crate::sync::{BigQuery, SyncReport, Syncer};

/// How values are spelt, for programs that read arguments or write results.
pub mod text {
    pub use crate::analysis::parse_billing_time;
    pub use crate::googlesql::{format_interval, is_complete, parse_timestamp};
    pub use crate::import::looks_like_formula;
}
