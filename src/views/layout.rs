//! How a view's columns divide into *leaves*, the unit that is stored, merged and read.
//!
//! A struct column is one leaf for each field and one that says whether the struct is there. Any
//! other column, an array included, is one leaf. There are two kinds of leaf:
//!
//! - *Steps* (the time and the measures) have a value for each row.
//! - *Settings* (all the rest) seldom change, so they have a value for each run of rows.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};

use super::{Column, Kind, Type, View, column};

pub(crate) const PROJECT: &str = "project_id";
pub(crate) const REGION: &str = "region";
pub(crate) const TIME_UNIT: &str = "time_unit";
pub(crate) const EXTRA: &str = "extra";

#[rustfmt::skip]
pub(crate) static ARCHIVE_COLUMNS: [Column; 3] = [
    column(REGION, Type::String, "The region whose view shows the row"),
    column(TIME_UNIT, Type::String, "The precision of the export that the row's time came from"),
    column(EXTRA, Type::String, "The export's other columns, as a JSON object"),
];

/// One stored value of a row.
#[derive(Debug)]
pub(crate) struct Leaf {
    /// The column's name, or `column.field`.
    pub name: String,
    /// The stored type. A struct's own leaf is a BOOL: true where the struct is there, false where
    /// an export says that it is NULL, and NULL where no export has had the column.
    pub data_type: Type,
    /// Whether every row has a value.
    pub required: bool,
}

/// The leaves of a struct column.
#[derive(Debug)]
pub(crate) struct Record {
    pub present: usize,
    pub fields: Vec<usize>,
}

/// A view's leaves: the settings, with `time_unit` last, then the steps, with the time first.
#[derive(Debug)]
pub(crate) struct Layout {
    pub leaves: Vec<Leaf>,
    /// The leaves as Arrow fields.
    pub flat: SchemaRef,
    pub records: Vec<Record>,
    /// The leaves of the documented columns, in documented order.
    pub documented_leaves: Vec<usize>,
    pub archive: SchemaRef,
    /// The time's leaf, which divides settings from steps.
    pub time: usize,
}

impl Layout {
    pub(super) fn new(view: &View) -> Self {
        let columns = || view.columns.iter().chain(&ARCHIVE_COLUMNS);
        let mut leaves: Vec<Leaf> = columns().flat_map(|c| leaves_of(view, c)).collect();
        leaves.sort_by_key(|leaf| {
            let name = leaf.name.as_str();
            let is_measure = view.measures.contains(&name);
            (is_measure, name == view.time, name == TIME_UNIT)
        });
        let index = |name: &str| position(&leaves, name);

        let structs = columns().filter(|column| matches!(column.data_type, Type::Struct(_)));
        let records = structs.map(|column| Record {
            present: index(column.name),
            fields: Vec::from_iter(leaves_of(view, column)[1..].iter().map(|f| index(&f.name))),
        });
        let field = |name: &str, data_type: Type| {
            let never_null = leaves[index(name)].required || matches!(data_type, Type::Array(_));
            Field::new(name, data_type.to_arrow(), !never_null)
        };
        let schema = |fields: &[Field]| Arc::new(Schema::new(fields.to_vec()));
        let flat = Vec::from_iter(leaves.iter().map(|leaf| field(&leaf.name, leaf.data_type)));
        let archive = Vec::from_iter(columns().map(|column| field(column.name, column.data_type)));
        let documented_leaves = view.columns.iter().flat_map(|c| leaves_of(view, c));

        Self {
            flat: schema(&flat),
            records: records.collect(),
            documented_leaves: documented_leaves.map(|leaf| index(&leaf.name)).collect(),
            archive: schema(&archive),
            time: index(view.time),
            leaves,
        }
    }

    /// The leaf that a view's definition names.
    pub(crate) fn leaf(&self, name: &str) -> usize {
        position(&self.leaves, name)
    }

    pub(crate) fn time_unit(&self) -> usize {
        self.time - 1
    }

    pub(crate) fn steps(&self) -> Range<usize> {
        self.time..self.leaves.len()
    }

    pub(crate) fn measures(&self) -> Range<usize> {
        self.time + 1..self.leaves.len()
    }

    pub(crate) fn is_setting(&self, leaf: usize) -> bool {
        leaf < self.time
    }
}

fn position(leaves: &[Leaf], name: &str) -> usize {
    let found = leaves.iter().position(|leaf| leaf.name == name);
    found.expect("a view's definition names only its own columns")
}

fn leaves_of(view: &View, column: &Column) -> Vec<Leaf> {
    let leaf = |name: String, data_type| Leaf {
        required: [PROJECT, REGION, TIME_UNIT, view.key, view.time].contains(&name.as_str())
            || matches!(view.kind, Kind::Changes { action } if action == name),
        name,
        data_type,
    };
    let Type::Struct(fields) = column.data_type else {
        return vec![leaf(column.name.to_owned(), column.data_type)];
    };
    let field =
        |(name, data_type): &(&str, Type)| leaf(format!("{}.{name}", column.name), *data_type);
    let mut leaves = vec![leaf(column.name.to_owned(), Type::Bool)];
    leaves.extend(fields.iter().map(field));
    leaves
}
