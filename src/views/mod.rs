//! What each view is: its columns, what identifies a row, its retention and its permission.
//!
//! The store, the import and the providers are generic over these definitions. A new stored view is
//! a file here, and an entry in [`ALL`].

mod assignment_changes;
mod audit_log;
mod capacity_commitment_changes;
mod column;
mod current;
mod failover_history;
mod jobs;
mod jobs_timeline;
mod layout;
mod permission;
pub(crate) mod region;
mod reservation_changes;
pub(crate) mod reservations_timeline;
mod served;
mod time;

use std::fmt;
use std::sync::{Arc, LazyLock, OnceLock};

use datafusion::arrow::datatypes::SchemaRef;

pub use self::assignment_changes::ASSIGNMENT_CHANGES;
pub use self::audit_log::AUDIT_LOG;
pub use self::capacity_commitment_changes::CAPACITY_COMMITMENT_CHANGES;
pub use self::column::{Column, Type};
pub(crate) use self::column::{Spelling, arrow_fields, batch_of, column, schema_of};
pub(crate) use self::current::{CURRENT, CurrentView, DDL};
pub use self::failover_history::{FAILOVER_HISTORY, Failover};
pub use self::jobs::JOBS;
pub use self::jobs_timeline::JOBS_TIMELINE;
pub(crate) use self::layout::{
    ARCHIVE_COLUMNS, EXTRA, Layout, Leaf, PROJECT, REGION, Record, TIME_UNIT,
};
pub(crate) use self::permission::Permission;
pub use self::reservation_changes::{
    Autoscale, Label, RESERVATION_CHANGES, ReservationChange, SchedulingPolicy,
};
pub(crate) use self::served::{Reach, Served, Variant};
pub(crate) use self::time::{DAY, MINUTE, SECOND, timestamp};
use crate::error::{Error, Result};

/// Every stored view.
pub static ALL: &[&View] = &[
    &RESERVATION_CHANGES,
    &FAILOVER_HISTORY,
    &CAPACITY_COMMITMENT_CHANGES,
    &ASSIGNMENT_CHANGES,
    &JOBS,
    &JOBS_TIMELINE,
    &AUDIT_LOG,
];

/// The most measures that any view has.
pub(crate) const MAX_MEASURES: usize = {
    let (mut most, mut index) = (0, 0);
    while index < ALL.len() {
        if ALL[index].measures.len() > most {
            most = ALL[index].measures.len();
        }
        index += 1;
    }
    most
};

const LABELS: Type = Type::Array(&Type::Struct(&[("key", Type::String), ("value", Type::String)]));
const SCHEDULING_POLICY: Type =
    Type::Struct(&[("max_slots", Type::Int64), ("concurrency", Type::Int64)]);

/// The definition of one stored view.
pub struct View {
    name: &'static str,
    pub(crate) meaning: &'static str,
    columns: &'static [Column],
    /// The column that names the object whose history a row belongs to.
    pub(crate) key: &'static str,
    /// The column that orders an object's rows.
    pub(crate) time: &'static str,
    /// Numbers and times that differ from one of an object's rows to the next.
    pub(crate) measures: &'static [&'static str],
    /// The column that decides a row's region, in a view that only shows one region at a time.
    pub(crate) located_by: Option<&'static str>,
    pub(crate) kind: Kind,
    pub(crate) clustering: Clustering,
    retention_days: i64,
    /// What it takes to read all of a project's rows.
    pub(crate) permission: &'static Permission,
    /// Its forms in INFORMATION_SCHEMA.
    pub(crate) variants: &'static [Variant],
}

/// What a view's rows record. It decides how they merge and when they expire.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Kind {
    /// Each row is an object's state after a CREATE, UPDATE or DELETE, and never changes.
    /// A life expires whole, counting from its DELETE.
    Changes { action: &'static str },
    /// Each row is an operation, and is replaced as the operation goes on.
    /// It expires counting from its start.
    Operations {
        /// Columns that tell apart two operations on one object at one time.
        identity: &'static [&'static str],
        state: &'static str,
        /// The values of `state` from first to last, each with the column of when it was reached.
        stages: &'static [(&'static str, &'static str)],
    },
}

/// Which rows are stored together, as a *series*.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Clustering {
    /// Keys are few and last long. Each is a series, in time order.
    ByKey,
    /// Keys are many and brief. A project's rows in a region are one series, whose blocks are in
    /// time order. Within a block, each key's rows lie together.
    ByTime,
}

impl View {
    /// Finds a view by any of its names, such as `JOBS_BY_USER`, in any letter case.
    pub fn named(name: &str) -> Result<&'static View> {
        if let Some(view) = ALL.iter().find(|view| view.name.eq_ignore_ascii_case(name)) {
            return Ok(view);
        }
        match Served::named(name)? {
            Served::Stored(view, _) => Ok(view),
            derived => Err(Error::Invalid(format!(
                "{} is not stored: it is worked out from {}, and is only in INFORMATION_SCHEMA",
                derived.name(),
                derived.source().name
            ))),
        }
    }

    /// BigQuery's name for the view.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The documented columns.
    pub fn columns(&self) -> &'static [Column] {
        self.columns
    }

    /// The documented columns, then `region`, `time_unit` and `extra`, as Arrow types.
    pub fn archive_schema(&self) -> SchemaRef {
        Arc::clone(&self.layout().archive)
    }

    /// How many days BigQuery keeps a row once its clock has started.
    pub fn retention_days(&self) -> i64 {
        self.retention_days
    }

    /// What to tell someone from whom retention has hidden rows.
    pub fn retention_note(&self) -> String {
        format!(
            "retention hides rows of {} that BigQuery forgets after {} days; to see them, use --retention off or slotlog.{}",
            self.name,
            self.retention_days,
            self.name.to_lowercase(),
        )
    }

    /// Rows whose clock started before the time returned have expired at `now`.
    pub(crate) fn retention_cutoff(&self, now: i64) -> i64 {
        now - self.retention_days * DAY
    }

    /// The column that tells apart the series of one project and region, if there are several.
    pub(crate) fn series_key(&self) -> Option<&'static str> {
        (self.clustering == Clustering::ByKey).then_some(self.key)
    }

    /// Whether it is about capacity, so that its projects are administration projects.
    pub fn is_of_capacity(&self) -> bool {
        self.clustering == Clustering::ByKey
    }

    pub(crate) fn layout(&self) -> &'static Layout {
        static LAYOUTS: LazyLock<Vec<OnceLock<Layout>>> =
            LazyLock::new(|| ALL.iter().map(|_| OnceLock::new()).collect());
        let position = ALL.iter().position(|view| std::ptr::eq(*view, self));
        LAYOUTS[position.expect("every view is listed in ALL")].get_or_init(|| Layout::new(self))
    }
}

impl fmt::Debug for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl PartialEq for View {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for View {}
