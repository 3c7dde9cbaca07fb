//! Matches a file's column names to a view's leaves.

use std::collections::HashSet;

use itertools::Itertools;

use super::raw::{Parsed, RawColumn};
use crate::error::InputError;
use crate::views::{self, Served, Type, View, reservations_timeline};

/// Whether two names are the same but for letter case and what parts their words.
pub(super) fn same_name(a: &str, b: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        let letters = name.bytes().filter(|byte| !matches!(byte, b'_' | b'.' | b' ' | b'-'));
        letters.map(|byte| byte.to_ascii_lowercase())
    }
    letters(a).eq(letters(b))
}

/// The leaf that a column holds.
///
/// `SELECT autoscale.current_slots` names its column after the field alone, so a field that only
/// one struct has is known by that name too.
pub(super) fn leaf_named(view: &View, name: &str) -> Option<usize> {
    let leaves = &view.layout().leaves;
    let whole = leaves.iter().position(|leaf| same_name(&leaf.name, name));
    whole.or_else(|| {
        // People add a column of this name to say where the export is from.
        let mut fields = fields_named(view, name).filter(|_| !same_name(name, "location"));
        fields.next().filter(|_| fields.next().is_none())
    })
}

fn fields_named<'a>(view: &'a View, name: &'a str) -> impl Iterator<Item = usize> + 'a {
    let leaves = view.layout().leaves.iter().enumerate();
    leaves.filter_map(move |(index, leaf)| {
        same_name(leaf.name.split_once('.')?.1, name).then_some(index)
    })
}

/// Whether any view has such a column.
pub(super) fn is_known(name: &str) -> bool {
    views::ALL.iter().any(|view| leaf_named(view, name).is_some())
}

/// Whether it is any view's time.
pub(super) fn is_time(name: &str) -> bool {
    views::ALL.iter().any(|view| same_name(view.time, name))
}

/// Whether it is any view's key.
pub(super) fn is_key(name: &str) -> bool {
    views::ALL.iter().any(|view| same_name(view.key, name))
}

/// Whether it is an array in any view.
pub(super) fn is_array(name: &str) -> bool {
    let mut columns = views::ALL.iter().flat_map(|view| view.columns());
    columns.any(|column| matches!(column.data_type, Type::Array(_)) && same_name(column.name, name))
}

/// Whether a first column is the row number that pandas or the console adds.
pub(super) fn is_row_number(name: &str) -> bool {
    ["", "unnamed0", "index", "row"].iter().any(|own| same_name(own, &name.replace(':', "")))
}

/// The view that has the most of the columns, if its key and its time are among them.
pub(super) fn recognise(columns: &[RawColumn]) -> Parsed<&'static View> {
    let has = |name: &str| columns.iter().any(|column| same_name(&column.name, name));
    let fit = |view: &View| {
        let shared = columns.iter().filter(|column| leaf_named(view, &column.name).is_some());
        (shared.count(), has(view.key))
    };
    let current =
        views::CURRENT.iter().filter(|_| has(views::DDL)).max_by_key(|view| fit(view.changes));
    let current = current.filter(|view| !has(view.changes.time));
    let is_timeline = has(reservations_timeline::TIME) && !has("job_id") && !has("period_slot_ms");
    let timeline = is_timeline.then_some(Served::Timeline);
    if let Some(derived) = current.map(|view| Served::Current(view)).or(timeline) {
        return Err(InputError::new(format!(
            "this looks like an export of {}, which slotlog works out by itself; export {} instead",
            derived.name(),
            derived.source().name()
        )));
    }
    // A view that fits less well must not take the rows just because its key is there.
    let best = views::ALL.iter().filter(|view| has(view.time)).max_set_by_key(|view| fit(view));
    best.into_iter().copied().exactly_one().ok().filter(|view| has(view.key)).ok_or_else(|| {
        let nearest =
            views::ALL.iter().rev().max_by_key(|view| fit(view)).unwrap_or(&views::ALL[0]);
        let found = columns.iter().take(12).map(|column| format!("{:?}", column.name));
        InputError::new(format!(
            "cannot tell which view this is: {} needs the columns {} and {}, and the file has {}{}",
            nearest.name(),
            nearest.time,
            nearest.key,
            found.format(", "),
            if columns.len() > 12 { " and more" } else { "" },
        ))
    })
}

/// Refuses a name that could be a column or a struct's field, in a file that names another field
/// of that struct without the struct.
pub(super) fn check_unambiguous(view: &View, columns: &[RawColumn]) -> Parsed<()> {
    let leaves = &view.layout().leaves;
    let parent = |leaf: usize| leaves[leaf].name.split('.').next();
    let held: HashSet<usize> = columns.iter().filter_map(|c| leaf_named(view, &c.name)).collect();
    let bare_field = |column: &RawColumn| {
        leaf_named(view, &column.name).filter(|&leaf| !same_name(&leaves[leaf].name, &column.name))
    };
    let flattened = Vec::from_iter(columns.iter().filter_map(bare_field).map(parent));
    for column in columns {
        let mut rivals = fields_named(view, &column.name);
        if let Some(rival) =
            rivals.find(|&field| !held.contains(&field) && flattened.contains(&parent(field)))
        {
            let rival = &leaves[rival].name;
            let message = format!(
                "this could be the column {0} or the field {rival}; name it {1}, or export both",
                column.name,
                rival.replace('.', "_"),
            );
            return Err(InputError::new(message).in_column(&column.name));
        }
    }
    Ok(())
}
