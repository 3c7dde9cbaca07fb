//! A row's settings as bytes that can be compared, and the way to and from Arrow.

use super::event::Event;
use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, ListArray, StringViewArray, new_null_array,
};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::row::{RowConverter, SortField};
use parking_lot::Mutex;
use serde_json::value::RawValue;

use crate::error::Result;
use crate::views::{EXTRA, Kind, Layout, MAX_MEASURES, View};

/// What a change does to its object's life. A row of any other view is `Other`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Action {
    Create,
    Delete,
    Other,
}

/// A row's settings but `time_unit`: one cell for each, in Arrow's row format.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Settings {
    pub action: Action,
    bytes: Box<[u8]>,
    ends: Box<[u32]>,
}

impl Settings {
    pub(crate) fn cell(&self, leaf: usize) -> &[u8] {
        let start = leaf.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.bytes[start as usize..self.ends[leaf] as usize]
    }

    pub(crate) fn cells(&self) -> impl Iterator<Item = &[u8]> + Clone {
        (0..self.ends.len()).map(|leaf| self.cell(leaf))
    }

    /// Bytes of memory held.
    pub(crate) fn size(&self) -> usize {
        size_of::<Self>() + self.bytes.len() + size_of_val(&*self.ends)
    }
}

/// Converts one view's settings between Arrow arrays and [`Settings`], and compares them.
#[derive(Debug)]
pub(crate) struct Codec {
    pub view: &'static View,
    pub layout: &'static Layout,
    converters: Vec<RowConverter>,
    /// Each leaf's cell for "no value": NULL, or an empty array.
    absent: Vec<Vec<u8>>,
    /// The action's leaf, and its cells for CREATE and DELETE.
    actions: Option<(usize, Vec<u8>, Vec<u8>)>,
    extra: usize,
    key: usize,
}

impl Codec {
    /// A view's codec, which is made when it is first needed.
    pub(crate) fn of(view: &'static View) -> Result<Arc<Self>> {
        static MADE: Mutex<Vec<Arc<Codec>>> = Mutex::new(Vec::new());
        let mut made = MADE.lock();
        let place = made.iter().position(|codec| codec.view == view).unwrap_or(made.len());
        if place == made.len() {
            made.push(Arc::new(Self::try_new(view)?));
        }
        Ok(Arc::clone(&made[place]))
    }

    fn try_new(view: &'static View) -> Result<Self> {
        let layout = view.layout();
        let mut codec = Self {
            view,
            layout,
            converters: Vec::new(),
            absent: Vec::new(),
            actions: None,
            extra: layout.leaf(EXTRA),
            key: layout.leaf(view.key),
        };
        for field in &layout.flat.fields()[..layout.time_unit()] {
            let converter = RowConverter::new(vec![SortField::new(field.data_type().clone())])?;
            let absent = converter.convert_columns(&[absent_values(field.data_type(), 1)])?;
            codec.absent.push(absent.row(0).data().to_vec());
            codec.converters.push(converter);
        }
        if let Kind::Changes { action } = view.kind {
            let leaf = layout.leaf(action);
            let (create, delete) = (codec.cell(leaf, "CREATE")?, codec.cell(leaf, "DELETE")?);
            codec.actions = Some((leaf, create, delete));
        }
        Ok(codec)
    }

    /// How many cells a [`Settings`] has.
    pub(crate) fn width(&self) -> usize {
        self.converters.len()
    }

    /// The settings of each row of `columns`, which has one array for each leaf.
    pub(crate) fn encode(&self, columns: &[ArrayRef]) -> Result<Vec<Arc<Settings>>> {
        let leaves = (self.converters.iter().zip(columns))
            .map(|(converter, column)| converter.convert_columns(std::slice::from_ref(column)))
            .collect::<Result<Vec<_>, _>>()?;
        let row = |row| self.settings(leaves.iter().map(move |leaf| leaf.row(row).data()));
        Ok((0..columns[0].len()).map(row).collect())
    }

    /// The values of one leaf.
    pub(crate) fn decode<'a>(
        &self,
        leaf: usize,
        settings: impl Iterator<Item = &'a Settings>,
    ) -> Result<ArrayRef> {
        let parser = self.converters[leaf].parser();
        let rows = settings.map(|settings| parser.parse(settings.cell(leaf)));
        Ok(self.converters[leaf].convert_rows(rows)?.remove(0))
    }

    /// The settings made of the given cells.
    pub(crate) fn settings<'a>(
        &self,
        cells: impl Iterator<Item = &'a [u8]> + Clone,
    ) -> Arc<Settings> {
        let mut bytes = Vec::with_capacity(cells.clone().map(<[u8]>::len).sum());
        let ends = cells.map(|cell| {
            bytes.extend_from_slice(cell);
            bytes.len() as u32
        });
        let mut settings =
            Settings { action: Action::Other, ends: ends.collect(), bytes: bytes.into() };
        if let Some((leaf, create, delete)) = &self.actions {
            settings.action = match settings.cell(*leaf) {
                cell if cell == create => Action::Create,
                cell if cell == delete => Action::Delete,
                _ => Action::Other,
            };
        }
        Arc::new(settings)
    }

    /// The cell that holds `text` in a STRING leaf.
    pub(crate) fn cell(&self, leaf: usize, text: &str) -> Result<Vec<u8>> {
        let array: ArrayRef = Arc::new(StringViewArray::from(vec![text]));
        let rows = self.converters[leaf].convert_columns(&[array])?;
        Ok(rows.row(0).data().to_vec())
    }

    /// A leaf's cell, if it has a value.
    pub(crate) fn value<'a>(&self, event: &'a Event, leaf: usize) -> Option<&'a [u8]> {
        Some(event.settings.cell(leaf)).filter(|cell| *cell != self.absent[leaf])
    }

    /// The cell of the view's key.
    pub(crate) fn key<'a>(&self, event: &'a Event) -> &'a [u8] {
        event.settings.cell(self.key)
    }

    /// Whether a leaf only says if a struct is there.
    fn is_presence(&self, leaf: usize) -> bool {
        self.layout.records.iter().any(|record| record.present == leaf)
    }

    /// How many of the documented leaves have a value.
    pub(crate) fn count_values(&self, event: &Event) -> usize {
        let has_value = |leaf: &&usize| match leaf.cmp(&&self.layout.time) {
            _ if self.is_presence(**leaf) => false,
            Ordering::Less => self.value(event, **leaf).is_some(),
            Ordering::Equal => true,
            Ordering::Greater => self.measure(event, **leaf).is_some(),
        };
        self.layout.documented_leaves.iter().filter(has_value).count()
    }

    /// Orders rows by time, then by their documented columns from left to right.
    pub(crate) fn compare(&self, a: &Event, b: &Event) -> Ordering {
        let by_leaf = |&leaf: &usize| match leaf.cmp(&self.layout.time) {
            _ if self.is_presence(leaf) => Ordering::Equal,
            Ordering::Less => a.settings.cell(leaf).cmp(b.settings.cell(leaf)),
            Ordering::Equal => Ordering::Equal,
            Ordering::Greater => self.measure(a, leaf).cmp(&self.measure(b, leaf)),
        };
        a.time.cmp(&b.time).then_with(|| {
            let mut orders = self.layout.documented_leaves.iter().map(by_leaf);
            orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
        })
    }

    fn measure(&self, event: &Event, leaf: usize) -> Option<i64> {
        event.measures.get(leaf - self.layout.measures().start)
    }

    /// Whether a query could tell the rows apart only by their units.
    pub(crate) fn look_alike(&self, a: &Event, b: &Event) -> bool {
        let same_extra = || a.settings.cell(self.extra) == b.settings.cell(self.extra);
        a.same_values(b) || same_extra() && self.compare(a, b).is_eq()
    }

    /// Gives `winner` each value that it lacks and `loser` has.
    pub(crate) fn fill(&self, winner: &mut Event, loser: &Event) -> Result<()> {
        for index in 0..MAX_MEASURES {
            if let (None, Some(value)) = (winner.measures.get(index), loser.measures.get(index)) {
                winner.measures.set(index, value);
            }
        }
        if winner.settings == loser.settings {
            return Ok(());
        }
        let extra = self.joined_extra(winner, loser)?;
        let cell = |leaf| match &extra {
            Some(extra) if leaf == self.extra => extra.as_slice(),
            // Unknown, then NULL, then there.
            _ if self.is_presence(leaf) => {
                winner.settings.cell(leaf).max(loser.settings.cell(leaf))
            }
            _ => self.value(winner, leaf).unwrap_or(loser.settings.cell(leaf)),
        };
        if (0..self.width()).map(cell).ne(winner.settings.cells()) {
            winner.settings = self.settings((0..self.width()).map(cell));
        }
        Ok(())
    }

    /// The `extra` with the keys of both rows, if each has a different one.
    fn joined_extra(&self, winner: &Event, loser: &Event) -> Result<Option<Vec<u8>>> {
        match (self.value(winner, self.extra), self.value(loser, self.extra)) {
            (Some(a), Some(b)) if a != b => {}
            _ => return Ok(None),
        }
        let both = [&*loser.settings, &*winner.settings];
        let objects = self.decode(self.extra, both.into_iter())?;
        let mut joined = Extra::new();
        for object in objects.as_string_view().iter().flatten() {
            joined.extend(serde_json::from_str::<Extra>(object).unwrap_or_default());
        }
        self.cell(self.extra, &extra_text(&joined)).map(Some)
    }
}

/// What a leaf holds where an export has no value: NULL, or an empty array.
pub(crate) fn absent_values(data_type: &DataType, rows: usize) -> ArrayRef {
    match data_type {
        DataType::List(element) => Arc::new(ListArray::new(
            Arc::clone(element),
            OffsetBuffer::new_zeroed(rows),
            new_null_array(element.data_type(), 0),
            None,
        )),
        other => new_null_array(other, rows),
    }
}

/// The `extra` column: values as they were written, under sorted keys.
pub(crate) type Extra = BTreeMap<String, Box<RawValue>>;

pub(crate) fn extra_text(extra: &Extra) -> String {
    super::to_json(extra)
}
