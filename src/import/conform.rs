//! Conforms raw columns, from any format, to a view's leaves.

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, StringViewArray};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::is_not_null;
use datafusion::arrow::compute::kernels::zip::zip;
use datafusion::arrow::datatypes::FieldRef;

use super::columns::{check_unambiguous, leaf_named, recognise, same_name};
use super::convert::{convert, fields};
use super::extra;
use super::raw::{Cells, Parsed, RawBatch, RawColumn};
use crate::error::InputError;
use crate::store::absent_values;
use crate::views::{EXTRA, PROJECT, REGION, Record, Spelling, TIME_UNIT, Type, View, region};

/// What the caller says of rows that do not say it themselves.
#[derive(Debug, Clone, Default)]
pub(super) struct Defaults {
    pub view: Option<&'static View>,
    pub project: Option<String>,
    pub region: Option<String>,
}

/// The batch's view, and one array for each of that view's leaves.
///
/// `time_unit` is NULL unless the file states it.
pub(super) fn conform(
    batch: RawBatch,
    defaults: &Defaults,
) -> Parsed<(&'static View, Vec<ArrayRef>)> {
    let view = defaults.view.map_or_else(|| recognise(&batch.columns), Ok)?;
    check_unambiguous(view, &batch.columns)?;
    let mut leaves = Leaves {
        view,
        rows: batch.rows,
        found: view.layout().leaves.iter().map(|_| None).collect(),
        own_extra: None,
        unknown: Vec::new(),
    };
    for column in batch.columns {
        let name = column.name.clone();
        leaves.add(column).map_err(|error| error.in_column(&name))?;
    }
    Ok((view, leaves.finish(defaults)?))
}

struct Leaves {
    view: &'static View,
    rows: usize,
    found: Vec<Option<ArrayRef>>,
    own_extra: Option<Cells>,
    unknown: Vec<RawColumn>,
}

impl Leaves {
    fn add(&mut self, column: RawColumn) -> Parsed<()> {
        let layout = self.view.layout();
        let Some(leaf) = leaf_named(self.view, &column.name) else {
            self.unknown.push(column);
            return Ok(());
        };
        let name = &layout.leaves[leaf].name;
        let documented = self.view.columns().iter().find(|documented| documented.name == name);
        let values: ArrayRef = match documented.map(|documented| documented.data_type) {
            _ if name == EXTRA && self.own_extra.is_none() => {
                self.own_extra = Some(column.cells);
                return Ok(());
            }
            Some(data_type @ Type::Struct(_)) => {
                let (fields, nulls) = fields(&column, data_type)?;
                for RawColumn { name: field, cells } in fields {
                    let name = format!("{name}.{field}");
                    self.add(RawColumn { name: name.clone(), cells })
                        .map_err(|error| error.in_column(&name))?;
                }
                Arc::new(BooleanArray::new(BooleanBuffer::new_set(self.rows), nulls))
            }
            _ if layout.leaves[leaf].data_type == Type::String && !name.contains('.') => {
                let spelling = documented.map_or(Spelling::Name, |own| own.spelling);
                tidied(&convert(&column, Type::String, &mut self.unknown)?, spelling)
            }
            _ => convert(&column, layout.leaves[leaf].data_type, &mut self.unknown)?,
        };
        match self.found[leaf].replace(values) {
            Some(_) if same_name(name, &column.name) => {
                Err(InputError::new("the file has this column twice"))
            }
            Some(_) => {
                Err(InputError::new(format!("this and another column both stand for {name}")))
            }
            None => Ok(()),
        }
    }

    fn finish(mut self, defaults: &Defaults) -> Parsed<Vec<ArrayRef>> {
        let layout = self.view.layout();
        let extra = extra::collect(self.own_extra.as_ref(), &self.unknown, self.rows)?;
        self.found[layout.leaf(EXTRA)] = Some(extra);
        let lacking = Vec::from_iter(self.found.iter().map(Option::is_none));
        let or_absent = |(found, field): (Option<ArrayRef>, &FieldRef)| {
            found.unwrap_or_else(|| absent_values(field.data_type(), self.rows))
        };
        let mut leaves =
            Vec::from_iter(self.found.into_iter().zip(layout.flat.fields()).map(or_absent));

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
    let is_tidy = |value: &str| matches!(tidy(value, spelling), Some(Cow::Borrowed(own)) if own.len() == value.len());
    // Neighbours are usually equal, which their views show without a look at the text.
    let views = values.views();
    let mut changes = (0..values.len()).filter(|&row| {
        values.is_valid(row)
            && (row == 0 || views[row] != views[row - 1] || values.is_null(row - 1))
    });
    if changes.all(|row| is_tidy(values.value(row))) {
        return Arc::clone(text);
    }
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
    let spelt = text.as_string_view();
    let mut regions = datafusion::common::HashMap::new();
    for (row, text) in spelt.iter().enumerate() {
        if let Some(text) = text.filter(|text| !regions.contains_key(text)) {
            regions
                .insert(text, region::parse(text).map_err(|error| InputError::new(error).at(row))?);
        }
    }
    if regions.iter().all(|(text, region)| text == region) {
        return Ok(Arc::new(spelt.clone()));
    }
    Ok(Arc::new(spelt.iter().map(|text| Some(&regions[text?])).collect::<StringViewArray>()))
}
