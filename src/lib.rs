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
//! | estimate the bill, or draw a page of charts | [`Bill`], [`Report`] |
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
//! # Importing exports, and asking in GoogleSQL
//!
//! ```
//! use slotlog::{Catalog, Import, Retention, Session, Store};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let store = Store::in_memory();
//! Import::new(&store).with_region("us")?.add_path("tests/slt/data").await?.commit().await?;
//!
//! let catalog = Catalog::new(&store).with_project("admin").with_retention(Retention::Off);
//! let mut session = Session::new(catalog);
//! session.set_parameter("name", "etl")?;
//! let sql = "SELECT * FROM `region-us`.INFORMATION_SCHEMA.RESERVATIONS WHERE reservation_name = @name";
//! assert_eq!(session.sql(sql).await?.count().await?, 1);
//! # Ok(()) }
//! ```
//!
//! # Reading one view as a `DataFrame`
//!
//! ```
//! use datafusion::prelude::{SessionContext, col, lit};
//! use slotlog::{Catalog, Generator, Import, Store};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let store = Store::in_memory();
//! Generator::new(500).add_to(Import::new(&store)).await?.commit().await?;
//!
//! let view = Catalog::new(&store).table(Some("admin-project"), Some("us"), "RESERVATION_CHANGES").await?;
//! let created = SessionContext::new().read_table(view)?.filter(col("action").eq(lit("CREATE")))?;
//! assert!(created.count().await? > 0);
//! # Ok(()) }
//! ```
//!
//! # Cargo features
//!
//! `cli` and `javascript` are on by default. None of the above needs any.
//!
//! | Feature | Adds |
//! |---|---|
//! | `cli` | the `slotlog` program, and the next three |
//! | `cloud` | stores at `s3://` and `gs://` |
//! | `flight` | `FlightServer`, for Arrow Flight SQL |
//! | `sync` | `Syncer`, which pulls from BigQuery |
//! | `javascript` | `CREATE TEMP FUNCTION ... LANGUAGE js` |
//! | `ballista` | `ClusterNode`, for Apache Ballista |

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
