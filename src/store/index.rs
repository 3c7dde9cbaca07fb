//! A segment's table of contents, and the schemas of its two files.
//!
//! Rows are sorted by series and time, and grouped twice:
//!
//! - A *run* is some consecutive rows with the same settings. The runs file has one row for each:
//!   the settings, where its rows are, and the least and greatest value of each step.
//! - A *block* is some consecutive runs of one series. Across the whole store, no two live blocks
//!   of a series share a second. So a series is read by joining its blocks end to end, and a merge
//!   replaces only the blocks that it changes.
//!
//! The steps file has the time and the measures of every row.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use serde::{Deserialize, Serialize};

use super::event::Series;
use super::manifest::Extent;
use crate::views::Layout;

/// The key of the [`Index`] in the runs file's metadata.
pub(super) const METADATA_KEY: &str = "slotlog.index";

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Index {
    pub blocks: Vec<Block>,
    /// The row groups of the steps file. Each holds whole blocks.
    pub(super) row_groups: Vec<RowGroup>,
    /// The rest of the steps file.
    pub(super) steps_footer: Option<Extent>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct RowGroup {
    pub first_row: usize,
    pub extent: Extent,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Block {
    #[serde(flatten)]
    pub series: Series,
    /// Its rows in the runs file.
    pub runs: Range<usize>,
    /// Its rows in the steps file.
    pub rows: Range<usize>,
    pub first_time: i64,
    pub last_time: i64,
    /// Each DELETE is a run of its own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub deletes: Vec<Delete>,
    /// Whether different actions share the first time, so that earlier rows decide their order.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub opens_with_tie: bool,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Delete {
    pub run: usize,
    pub row: usize,
    pub time: i64,
}

impl Block {
    /// Whether the object exists after the block's last row.
    pub(super) fn ends_alive(&self) -> bool {
        self.deletes.last().is_none_or(|last| last.row + 1 != self.rows.end)
    }
}

/// A column of the runs file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum RunColumn {
    /// The value of a setting's leaf.
    Setting(usize),
    /// The run's first row in the steps file.
    FirstRow,
    /// How many rows it has.
    Rows,
    /// The least value of a step's leaf.
    Min(usize),
    /// The greatest value of a step's leaf.
    Max(usize),
}

impl RunColumn {
    pub(super) fn position(self, layout: &Layout) -> usize {
        let bounds = |leaf| layout.time + 2 + 2 * (leaf - layout.time);
        match self {
            Self::Setting(leaf) => leaf,
            Self::FirstRow => layout.time,
            Self::Rows => layout.time + 1,
            Self::Min(leaf) => bounds(leaf),
            Self::Max(leaf) => bounds(leaf) + 1,
        }
    }
}

pub(super) fn runs_schema(layout: &Layout) -> SchemaRef {
    let (settings, steps) = layout.flat.fields().split_at(layout.time);
    let mut fields = settings.to_vec();
    fields
        .extend(["first_row", "rows"].map(|name| Field::new(name, DataType::Int64, false).into()));
    for step in steps {
        let bound = |end| Field::clone(step).with_name(format!("{end}({})", step.name())).into();
        fields.extend(["min", "max"].map(bound));
    }
    Arc::new(Schema::new(fields))
}

pub(super) fn steps_schema(layout: &Layout) -> SchemaRef {
    Arc::new(Schema::new(&layout.flat.fields()[layout.steps()]))
}
