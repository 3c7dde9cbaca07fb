//! Conforms raw columns, from any format, to a view's leaves.
//!
//! Steps are converted for each row, and settings only once for all the rows that share them.

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, StringViewArray, UInt32Array,
};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::is_not_null;
use datafusion::arrow::compute::kernels::zip::zip;

use super::columns::{check_unambiguous, leaf_named, recognise, same_name};
use super::convert::{convert, fields};
use super::extra;
use super::raw::{Cells, Parsed, RawBatch, RawColumn};
use super::repeats::Repeats;
use crate::error::InputError;
use crate::store::absent_values;
use crate::views::{
    Column, EXTRA, Leaf, PROJECT, REGION, Record, Spelling, TIME_UNIT, Type, View, region,
};

/// What the caller says of rows that do not say it themselves.
#[derive(Debug, Clone, Default)]
pub(super) struct Defaults {
    pub view: Option<&'static View>,
    pub project: Option<String>,
    pub region: Option<String>,
}

/// A batch as a view's leaves.
pub(super) struct Conformed {
    pub view: &'static View,
    /// Which rows have the same settings.
    pub repeats: Repeats,
    /// For each of the first rows of `repeats`. `time_unit` is NULL unless the file states it.
    pub settings: Vec<ArrayRef>,
    /// For each row.
    pub steps: Vec<ArrayRef>,
    /// The columns with values that the view lacks.
    pub unknown: Vec<String>,
}

pub(super) fn conform(batch: RawBatch, defaults: &Defaults) -> Parsed<Conformed> {
    let view = defaults.view.map_or_else(|| recognise(&batch.columns), Ok)?;
    check_unambiguous(view, &batch.columns)?;
    let layout = view.layout();
    let found = layout.leaves.iter().map(|_| None).collect();
    let mut raw = RawLeaves { view, rows: batch.rows, found, unknown: Vec::new() };
    batch.columns.into_iter().try_for_each(|column| raw.add(column))?;

    let steps = layout.steps().map(|leaf| raw.convert(leaf)).collect::<Parsed<Vec<_>>>()?;
    let repeats = raw.repeats(&steps)?;
    let unknown = raw.unknown.iter().filter(|own| own.cells.array().null_count() < raw.rows);
    let unknown = unknown.map(|column| column.name.clone()).collect();
    let settings = raw.take(&repeats.first_rows, &steps).and_then(|own| own.finish(defaults));
    let settings = settings.map_err(|error| repeats.blame(error))?;
    Ok(Conformed { view, repeats, settings, steps, unknown })
}

/// A file's columns, matched to leaves and not yet converted.
struct RawLeaves {
    view: &'static View,
    rows: usize,
    /// By leaf.
    found: Vec<Option<RawColumn>>,
    unknown: Vec<RawColumn>,
}

impl RawLeaves {
    fn add(&mut self, mut column: RawColumn) -> Parsed<()> {
        let Some(leaf) = leaf_named(self.view, &column.name) else {
            self.unknown.push(column);
            return Ok(());
        };
        let name = &self.view.layout().leaves[leaf].name;
        if self.found[leaf].is_some() {
            let message = match same_name(name, &column.name) {
                true => "the file has this column twice".to_owned(),
                false => format!("this and another column both stand for {name}"),
            };
            return Err(InputError::new(message).in_column(&column.name));
        }
        if let Some(data_type @ Type::Struct(_)) = self.documented(leaf).map(|own| own.data_type) {
            let (fields, nulls) =
                fields(&column, data_type).map_err(|error| error.in_column(&column.name))?;
            for RawColumn { name: field, cells } in fields {
                self.add(RawColumn { name: format!("{name}.{field}"), cells })?;
            }
            column.cells =
                Cells::Typed(Arc::new(BooleanArray::new(BooleanBuffer::new_set(self.rows), nulls)));
        }
        self.found[leaf] = Some(column);
        Ok(())
    }

    fn documented(&self, leaf: usize) -> Option<&'static Column> {
        self.view
            .columns()
            .iter()
            .find(|column| column.name == self.view.layout().leaves[leaf].name)
    }

    fn convert(&mut self, leaf: usize) -> Parsed<ArrayRef> {
        let Leaf { name, data_type, .. } = &self.view.layout().leaves[leaf];
        let Some(column) = &self.found[leaf] else {
            return Ok(absent_values(&data_type.to_arrow(), self.rows));
        };
        let values = convert(column, *data_type, &mut self.unknown)
            .map_err(|error| error.in_column(&column.name))?;
        Ok(match *data_type == Type::String && !name.contains('.') {
            true => {
                tidied(&values, self.documented(leaf).map_or(Spelling::Name, |own| own.spelling))
            }
            false => values,
        })
    }

    /// Whether a step has a value counts too, since it may be all that shows that a struct is there.
    fn repeats(&self, steps: &[ArrayRef]) -> Parsed<Repeats> {
        let settings = self.found[..self.view.layout().time].iter().flatten().chain(&self.unknown);
        let settings = settings.map(|column| column.cells.to_array());
        let mut keys = Vec::from_iter(settings.filter(|cells| cells.null_count() < self.rows));
        for step in steps {
            keys.push(Arc::new(is_not_null(step)?));
        }
        Repeats::of(&keys)
    }

    /// Only some rows, with the `steps` that are converted already.
    fn take(mut self, rows: &UInt32Array, steps: &[ArrayRef]) -> Parsed<Self> {
        for (found, step) in self.found[self.view.layout().steps()].iter_mut().zip(steps) {
            found.iter_mut().for_each(|column| column.cells = Cells::Typed(Arc::clone(step)));
        }
        if rows.len() < self.rows {
            for column in self.found.iter_mut().flatten().chain(&mut self.unknown) {
                column.cells = column.cells.take(rows)?;
            }
        }
        Ok(Self { rows: rows.len(), ..self })
    }

    /// The settings.
    fn finish(mut self, defaults: &Defaults) -> Parsed<Vec<ArrayRef>> {
        let layout = self.view.layout();
        let own_extra = self.found[layout.leaf(EXTRA)].take().map(|column| column.cells);
        let lacking = Vec::from_iter(self.found.iter().map(Option::is_none));
        let mut leaves =
            (0..layout.leaves.len()).map(|leaf| self.convert(leaf)).collect::<Parsed<Vec<_>>>()?;
        leaves[layout.leaf(EXTRA)] = extra::collect(own_extra.as_ref(), &self.unknown, self.rows)?;

        for Record { present, fields } in &layout.records {
            let own = || fields.iter().chain([present]);
            if own().any(|&leaf| !lacking[leaf]) {
                leaves[*present] = any_value(own().map(|&leaf| &leaves[leaf]), self.rows)?;
            }
        }
        let (project, region) = (layout.leaf(PROJECT), layout.leaf(REGION));
        leaves[project] = or_default(&leaves[project], defaults.project.as_deref())?;
        let mut regions =
            parse_regions(&leaves[region]).map_err(|error| error.in_column(REGION))?;
        if let Some(column) = self.view.located_by {
            let located = parse_regions(&leaves[layout.leaf(column)])
                .map_err(|error| error.in_column(column))?;
            regions = zip(&is_not_null(&located)?, &located, &regions)?;
        }
        leaves[region] = or_default(&regions, defaults.region.as_deref())?;

        for ((leaf, values), lacking) in layout.leaves.iter().zip(&leaves).zip(lacking) {
            if leaf.required && leaf.name != TIME_UNIT && values.null_count() > 0 {
                let row = (0..self.rows).find(|&row| values.is_null(row)).unwrap_or_default();
                return Err(missing(&leaf.name, self.view, lacking).at(row));
            }
        }
        check_not_rounded(&leaves[layout.leaf(self.view.key)])
            .map_err(|error| error.in_column(self.view.key))?;
        leaves.truncate(layout.time);
        Ok(leaves)
    }
}

/// Refuses an id such as `1.29541E+19`, under which several objects could become one.
fn check_not_rounded(ids: &ArrayRef) -> Parsed<()> {
    let is_rounded = |id: &str| {
        id.starts_with(|first: char| first.is_ascii_digit())
            && id.contains(['.', '+'])
            && id.parse::<f64>().is_ok()
    };
    let ids = ids.as_string_view();
    match ids.iter().position(|id| id.is_some_and(is_rounded)) {
        Some(row) => Err(InputError::new(format!(
            "{} has been through a floating-point number, which loses an id's digits; export it as text",
            ids.value(row)
        )).at(row)),
        None => Ok(()),
    }
}

fn missing(name: &str, view: &View, lacks_column: bool) -> InputError {
    InputError::new(match name {
        REGION => {
            "the row does not say its region; name it with --region, such as --region us".to_owned()
        }
        PROJECT => "the row does not say its project; name it with --project".to_owned(),
        _ if lacks_column => {
            format!("expected this column, which every row of {} needs", view.name())
        }
        _ => "expected a value, found none".to_owned(),
    })
    .in_column(name)
}

/// Text without what spreadsheets and people put around it, and NULL if that is all.
fn tidied(text: &ArrayRef, spelling: Spelling) -> ArrayRef {
    fn tidy(value: &str, spelling: Spelling) -> Option<Cow<'_, str>> {
        let value = if spelling == Spelling::Verbatim { value } else { value.trim_ascii() };
        match spelling == Spelling::Keyword && value.bytes().any(|byte| byte.is_ascii_lowercase()) {
            true => Some(value.to_ascii_uppercase().into()),
            false => (!value.is_empty()).then_some(value.into()),
        }
    }
    let values = text.as_string_view();
    Arc::new(values.iter().map(|value| tidy(value?, spelling)).collect::<StringViewArray>())
}

/// Whether any of the columns has a value in each row. An empty array is none.
fn any_value<'a>(columns: impl Iterator<Item = &'a ArrayRef>, rows: usize) -> Parsed<ArrayRef> {
    let mut any = BooleanBuffer::new_unset(rows);
    for column in columns {
        any = &any
            | &match column.as_list_opt::<i32>() {
                Some(lists) => lists.offsets().lengths().map(|length| length > 0).collect(),
                None => is_not_null(column)?.into_parts().0,
            };
    }
    Ok(Arc::new(BooleanArray::new(any, None)))
}

fn or_default(text: &ArrayRef, default: Option<&str>) -> Parsed<ArrayRef> {
    Ok(match default.filter(|_| text.null_count() > 0) {
        Some(default) => zip(&is_not_null(text)?, text, &StringViewArray::new_scalar(default))?,
        None => Arc::clone(text),
    })
}

fn parse_regions(text: &ArrayRef) -> Parsed<ArrayRef> {
    let parse = |(row, text): (usize, Option<&str>)| {
        text.map(region::parse).transpose().map_err(|error| InputError::new(error).at(row))
    };
    Ok(Arc::new(
        text.as_string_view().iter().enumerate().map(parse).collect::<Parsed<StringViewArray>>()?,
    ))
}
