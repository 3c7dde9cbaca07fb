//! What each view is: its columns, what identifies a row, its retention and its permission.
//!
//! The store, the import and the providers are generic over these definitions.

mod assignment_changes;
mod capacity_commitment_changes;
mod current;
mod failover_history;
mod layout;
pub(crate) mod region;
mod reservation_changes;

use std::fmt;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::datatypes::{DataType, Field, Fields, SchemaRef, TimeUnit};

pub use assignment_changes::ASSIGNMENT_CHANGES;
pub use capacity_commitment_changes::CAPACITY_COMMITMENT_CHANGES;
pub(crate) use current::DDL;
pub use current::{ASSIGNMENTS, CAPACITY_COMMITMENTS, CURRENT, CurrentView, RESERVATIONS};
pub use failover_history::{FAILOVER_HISTORY, Failover};
pub(crate) use layout::{EXTRA, Layout, PROJECT, REGION, Shape, TIME_UNIT};
pub use reservation_changes::{
    Autoscale, Label, RESERVATION_CHANGES, ReservationChange, SchedulingPolicy,
};

use crate::error::{Error, Result, suggestion};

/// Every stored view.
pub static ALL: &[&View] =
    &[&RESERVATION_CHANGES, &FAILOVER_HISTORY, &CAPACITY_COMMITMENT_CHANGES, &ASSIGNMENT_CHANGES];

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

const MICROS_PER_DAY: i64 = 86_400_000_000;

/// The definition of one INFORMATION_SCHEMA view.
pub struct View {
    name: &'static str,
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
    retention_days: i64,
    permission: &'static Permission,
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
        /// The values of `state`, from first to last.
        stages: &'static [&'static str],
        /// When the last stage was reached.
        end: &'static str,
    },
}

impl View {
    /// Finds a view by its name or its `_BY_PROJECT` synonym, in any letter case.
    pub fn named(name: &str) -> Result<&'static View> {
        if let Some(current) = CurrentView::named(name) {
            return Err(Error::Invalid(format!(
                "{} is not stored: it is worked out from {}, and is only in INFORMATION_SCHEMA",
                current.name(),
                current.changes().name
            )));
        }
        let plain = &plain_name(name);
        let current = CURRENT.iter().map(|view| view.name());
        let names = || ALL.iter().map(|view| view.name).chain(current.clone());
        let found = ALL.iter().find(|view| view.name == plain);
        found.copied().ok_or_else(|| {
            let mut hint = suggestion(plain, names());
            if hint.is_empty() {
                hint = format!("; the views are {}", Vec::from_iter(names()).join(", "));
            }
            Error::NotFound(format!("View {name}{hint}"))
        })
    }

    /// BigQuery's name for the view.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The documented columns.
    pub fn columns(&self) -> &'static [Column] {
        self.columns
    }

    /// The documented columns, as Arrow types.
    pub fn schema(&self) -> SchemaRef {
        Arc::clone(&self.layout().documented)
    }

    /// The documented columns, then `region`, `time_unit` and `extra`.
    pub fn archive_schema(&self) -> SchemaRef {
        Arc::clone(&self.layout().archive)
    }

    /// How many days BigQuery keeps a row once its clock has started.
    pub fn retention_days(&self) -> i64 {
        self.retention_days
    }

    /// Rows whose clock started before the time returned have expired at `now`.
    pub(crate) fn retention_cutoff(&self, now: i64) -> i64 {
        now - self.retention_days * MICROS_PER_DAY
    }

    pub(crate) fn permission(&self) -> &'static Permission {
        self.permission
    }

    pub(crate) fn layout(&self) -> &'static Layout {
        static LAYOUTS: LazyLock<Vec<Layout>> =
            LazyLock::new(|| ALL.iter().map(|view| Layout::new(view)).collect());
        let position = ALL.iter().position(|view| std::ptr::eq(*view, self));
        &LAYOUTS[position.expect("every view is listed in ALL")]
    }
}

/// A view's name in capitals, less any `_BY_PROJECT`.
fn plain_name(name: &str) -> String {
    let upper = name.to_ascii_uppercase();
    upper.strip_suffix("_BY_PROJECT").unwrap_or(&upper).to_owned()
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

/// A documented column of a view.
#[derive(Debug)]
#[non_exhaustive]
pub struct Column {
    /// Its name.
    pub name: &'static str,
    /// Its GoogleSQL type.
    pub data_type: Type,
    /// What it means, in a line.
    pub meaning: &'static str,
}

const fn column(name: &'static str, data_type: Type, meaning: &'static str) -> Column {
    Column { name, data_type, meaning }
}

/// The GoogleSQL type of a column.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Type {
    /// BOOL.
    Bool,
    /// INT64.
    Int64,
    /// STRING, as Arrow's `Utf8View`.
    String,
    /// TIMESTAMP, as microseconds in UTC.
    Timestamp,
    /// ARRAY, which is never NULL.
    Array(&'static Type),
    /// STRUCT, whose fields are NULL where it is.
    Struct(&'static [(&'static str, Type)]),
}

impl Type {
    /// The Arrow type that holds it.
    pub fn to_arrow(self) -> DataType {
        match self {
            Self::Bool => DataType::Boolean,
            Self::Int64 => DataType::Int64,
            Self::String => DataType::Utf8View,
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            Self::Array(element) => DataType::new_list(element.to_arrow(), true),
            Self::Struct(fields) => DataType::Struct(arrow_fields(fields)),
        }
    }
}

pub(crate) fn arrow_fields(fields: &[(&str, Type)]) -> Fields {
    let field = |(name, kind): &(&str, Type)| Field::new(*name, kind.to_arrow(), true);
    fields.iter().map(field).collect()
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool => f.write_str("BOOL"),
            Self::Int64 => f.write_str("INT64"),
            Self::String => f.write_str("STRING"),
            Self::Timestamp => f.write_str("TIMESTAMP"),
            Self::Array(element) => write!(f, "ARRAY<{element}>"),
            Self::Struct(fields) => {
                let fields = fields.iter().map(|(name, kind)| format!("{name} {kind}"));
                write!(f, "STRUCT<{}>", Vec::from_iter(fields).join(", "))
            }
        }
    }
}

/// An IAM permission, and the predefined roles that hold it.
#[derive(Debug)]
pub(crate) struct Permission {
    pub name: &'static str,
    pub roles: &'static [&'static str],
}

static LIST_RESERVATIONS: Permission =
    Permission { name: "bigquery.reservations.list", roles: CAPACITY_READERS };

/// The roles that may list reservations, commitments and assignments.
const CAPACITY_READERS: &[&str] = &[
    "roles/bigquery.admin",
    "roles/bigquery.studioAdmin",
    "roles/bigquery.resourceAdmin",
    "roles/bigquery.resourceEditor",
    "roles/bigquery.resourceViewer",
    "roles/bigquery.user",
    "roles/owner",
    "roles/editor",
    "roles/viewer",
];
