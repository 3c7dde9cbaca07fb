//! Rows as the store holds them while it sorts, merges and writes them.
//!
//! An [`Event`] is a time and its measures. Everything else about it is in [`Settings`], which the
//! many rows that have the same ones share.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Float64Type, Int64Type};
use serde::{Deserialize, Serialize};

use super::codec::Settings;
use crate::error::Result;
use crate::views::MAX_MEASURES;

/// The object whose history a row belongs to.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Series {
    pub project: String,
    pub region: String,
    /// Empty in a view that is clustered by time.
    pub name: String,
}

/// How finely a time is known, from coarse to fine.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Unit {
    Seconds,
    Milliseconds,
    Microseconds,
}

impl Unit {
    pub(crate) const ALL: [Self; 3] = [Self::Seconds, Self::Milliseconds, Self::Microseconds];

    /// The coarsest unit that holds `time` exactly.
    pub(crate) fn needed_by(time: i64) -> Self {
        match (time % 1_000_000, time % 1_000) {
            (0, _) => Self::Seconds,
            (_, 0) => Self::Milliseconds,
            _ => Self::Microseconds,
        }
    }

    /// `time`, counted in whole units.
    pub(crate) fn count(self, time: i64) -> i64 {
        match self {
            Self::Seconds => time.div_euclid(1_000_000),
            Self::Milliseconds => time.div_euclid(1_000),
            Self::Microseconds => time,
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Seconds => "seconds",
            Self::Milliseconds => "milliseconds",
            Self::Microseconds => "microseconds",
        }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|unit| unit.name() == name)
    }
}

/// One row of a view.
#[derive(Debug, Clone)]
pub(crate) struct Event {
    /// Microseconds since the epoch.
    pub time: i64,
    pub settings: Arc<Settings>,
    pub measures: Measures,
    pub unit: Unit,
    /// Which of an import's files the row came from.
    pub source: u32,
}

impl Event {
    pub(crate) fn second(&self) -> i64 {
        Unit::Seconds.count(self.time)
    }

    /// Whether the two times are equal in the coarser unit.
    pub(crate) fn time_matches(&self, other: &Self) -> bool {
        let unit = self.unit.min(other.unit);
        unit.count(self.time) == unit.count(other.time)
    }

    /// Whether the rows are equal in all but their units.
    pub(crate) fn same_values(&self, other: &Self) -> bool {
        self.time == other.time
            && self.measures == other.measures
            && self.settings == other.settings
    }
}

/// A row's measures. Packed, since an import holds millions.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[repr(Rust, packed)]
pub(crate) struct Measures {
    values: [i64; MAX_MEASURES],
    present: u8,
}

impl Measures {
    /// The measures of one row of `columns`.
    pub(crate) fn at(columns: &[Int64Array], row: usize) -> Self {
        let mut measures = Self::default();
        for (index, column) in columns.iter().enumerate() {
            if column.is_valid(row) {
                measures.set(index, column.value(row));
            }
        }
        measures
    }

    pub(crate) fn get(self, index: usize) -> Option<i64> {
        let values = self.values;
        (self.present & (1 << index) != 0).then(|| values[index])
    }

    pub(crate) fn set(&mut self, index: usize, value: i64) {
        let mut values = self.values;
        values[index] = value;
        self.values = values;
        self.present |= 1 << index;
    }
}

/// A column of steps, whatever its type, as integers that sort as its values do.
pub(crate) fn integers(steps: &ArrayRef) -> Result<Int64Array> {
    Ok(match steps.as_primitive_opt::<Float64Type>() {
        Some(floats) => floats.unary(|float| flip_negative(float.to_bits().cast_signed())),
        None => cast(steps, &DataType::Int64)?.as_primitive::<Int64Type>().clone(),
    })
}

/// The reverse of [`integers`].
pub(super) fn from_integers(steps: &Int64Array, data_type: &DataType) -> Result<ArrayRef> {
    let float = |integer| f64::from_bits(flip_negative(integer).cast_unsigned());
    Ok(match data_type {
        DataType::Float64 => Arc::new(steps.unary::<_, Float64Type>(float)),
        _ => cast(steps, data_type)?,
    })
}

/// The bits of negative floats sort backwards.
fn flip_negative(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}
