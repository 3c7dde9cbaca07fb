//! The views of what exists now, which are worked out from the change views and never stored.

use serde_json::Value;

use super::{
    ASSIGNMENT_CHANGES, CAPACITY_COMMITMENT_CHANGES, Column, RESERVATION_CHANGES, Type, View,
    column,
};

/// The first column of each: a statement that would create the object.
pub(crate) const DDL: &str = "ddl";

/// A view with a row for each object whose last change is not a DELETE.
#[derive(Debug)]
pub(crate) struct CurrentView {
    pub name: &'static str,
    pub(super) meaning: &'static str,
    pub changes: &'static View,
    /// The columns of `changes` that follow `ddl`.
    copied: &'static [&'static str],
    /// A column, and a value of it that leaves the object out.
    pub unless: Option<[&'static str; 2]>,
    object: &'static str,
    /// The columns that name the object within its project and region.
    path: &'static [&'static str],
    options: fn(&Value) -> Vec<(&'static str, Value)>,
}

/// Every view of what exists now.
pub(crate) static CURRENT: &[&CurrentView] = &[&RESERVATIONS, &CAPACITY_COMMITMENTS, &ASSIGNMENTS];

#[rustfmt::skip]
static RESERVATIONS: CurrentView = CurrentView {
    name: "RESERVATIONS",
    meaning: "Each reservation that exists",
    changes: &RESERVATION_CHANGES,
    copied: &[
        "project_id", "project_number", "reservation_name", "ignore_idle_slots", "slot_capacity",
        "target_job_concurrency", "autoscale", "edition", "primary_location", "secondary_location",
        "original_primary_location", "labels", "reservation_group_path", "max_slots",
        "scaling_mode", "scheduling_policy",
    ],
    unless: None,
    object: "RESERVATION",
    path: &["reservation_name"],
    options: |row| {
        let names = [
            "slot_capacity", "edition", "ignore_idle_slots", "target_job_concurrency",
            "secondary_location", "max_slots", "scaling_mode",
        ];
        let pairs = row["labels"].as_array().into_iter().flatten();
        let labels = pairs.map(|label| Value::from(&[label["key"].clone(), label["value"].clone()][..]));
        let more = [("autoscale_max_slots", row["autoscale"]["max_slots"].clone()), ("labels", labels.collect())];
        copied(row, &names).chain(more).collect()
    },
};

#[rustfmt::skip]
static CAPACITY_COMMITMENTS: CurrentView = CurrentView {
    name: "CAPACITY_COMMITMENTS",
    meaning: "Each commitment that is pending or active",
    changes: &CAPACITY_COMMITMENT_CHANGES,
    copied: &[
        "project_id", "project_number", "capacity_commitment_id", "commitment_plan", "state",
        "slot_count", "edition", "is_flat_rate", "renewal_plan",
    ],
    unless: Some(["state", "FAILED"]),
    object: "CAPACITY",
    path: &["capacity_commitment_id"],
    options: |row| {
        let plan = ("plan", row["commitment_plan"].clone());
        copied(row, &["slot_count", "edition", "renewal_plan"]).chain([plan]).collect()
    },
};

#[rustfmt::skip]
static ASSIGNMENTS: CurrentView = CurrentView {
    name: "ASSIGNMENTS",
    meaning: "Each assignment that exists",
    changes: &ASSIGNMENT_CHANGES,
    copied: &[
        "project_id", "project_number", "assignment_id", "reservation_name", "job_type",
        "assignee_id", "assignee_number", "assignee_type", "assignment_type", "scheduling_policy",
    ],
    unless: None,
    object: "ASSIGNMENT",
    path: &["reservation_name", "assignment_id"],
    options: |row| {
        let assignee = row["assignee_type"].as_str().zip(row["assignee_id"].as_str());
        let assignee = assignee.map(|(kind, id)| format!("{}s/{id}", kind.to_lowercase()));
        [("assignee", assignee.into())].into_iter().chain(copied(row, &["job_type"])).collect()
    },
};

fn copied(row: &Value, names: &[&'static str]) -> impl Iterator<Item = (&'static str, Value)> {
    names.iter().map(|&name| (name, row[name].clone()))
}

impl CurrentView {
    pub(super) fn columns(&self) -> impl Iterator<Item = Column> {
        let stored = |name| self.changes.columns.iter().find(|column| column.name == name).copied();
        let ddl = column(DDL, Type::String, "A statement that would create it");
        [ddl].into_iter().chain(self.copied.iter().copied().filter_map(stored))
    }

    /// The `ddl` of a row of the archive.
    pub(crate) fn ddl(&self, row: &Value) -> String {
        let text = |column: &str| row[column].as_str().unwrap_or_default();
        let mut name = format!("{}.region-{}", text(super::PROJECT), text(super::REGION));
        self.path.iter().for_each(|column| name.extend([".", text(column)]));
        // JSON's escapes are GoogleSQL's too.
        let quoted = Value::from(name).to_string().replace('`', "\\`");
        let options = (self.options)(row).into_iter().filter_map(|(option, value)| match value {
            Value::Null => None,
            Value::Array(pairs) if pairs.is_empty() => None,
            Value::Array(pairs) => {
                let pairs = pairs.iter().map(|pair| format!("({}, {})", pair[0], pair[1]));
                Some(format!("{option} = [{}]", itertools::join(pairs, ", ")))
            }
            value => Some(format!("{option} = {value}")),
        });
        let (name, options) = (&quoted[1..quoted.len() - 1], itertools::join(options, ", "));
        format!("CREATE {} `{name}` OPTIONS ({options});", self.object)
    }
}
