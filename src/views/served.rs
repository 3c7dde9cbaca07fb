//! The views of INFORMATION_SCHEMA, and their names.

use std::sync::Arc;

use datafusion::arrow::datatypes::{Schema, SchemaRef};
use itertools::Itertools;

use super::{
    ALL, CURRENT, Column, CurrentView, Permission, RESERVATION_CHANGES, Type, View,
    reservations_timeline,
};
use crate::error::{Error, Result, suggestion};

/// One form of a stored view, such as `JOBS_BY_USER`.
#[derive(Debug)]
pub(crate) struct Variant {
    pub reach: Reach,
    /// The stored columns that it lacks.
    pub(super) without: &'static [&'static str],
    /// The structs that it has only some fields of.
    pub narrowed: &'static [(&'static str, Type)],
}

impl Variant {
    pub(crate) const BY_PROJECT: Self = Self { reach: Reach::Project, without: &[], narrowed: &[] };

    /// The column as this variant has it, if it does.
    fn shows(&self, mut column: Column) -> Option<Column> {
        if let Some((_, narrower)) = self.narrowed.iter().find(|(name, _)| *name == column.name) {
            column.data_type = *narrower;
        }
        (!self.without.contains(&column.name)).then_some(column)
    }
}

/// Whose rows a variant has.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Reach {
    Project,
    /// The caller's own in a project, which a lesser permission opens.
    User(&'static Permission),
    /// All of the store's.
    Organization,
}

/// A view of INFORMATION_SCHEMA.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Served {
    Stored(&'static View, &'static Variant),
    Current(&'static CurrentView),
    Timeline,
}

impl Served {
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        let variants =
            |&view: &&'static View| view.variants.iter().map(move |own| Self::Stored(view, own));
        let current = CURRENT.iter().map(|view| Self::Current(view));
        ALL.iter().flat_map(variants).chain(current).chain([Self::Timeline])
    }

    /// Finds a view by its name or a synonym, in any letter case.
    pub(crate) fn named(name: &str) -> Result<Self> {
        let upper = name.to_ascii_uppercase();
        let find = |name: &str| Self::all().find(|view| view.name() == name);
        let found = match upper.strip_suffix("_BY_PROJECT").unwrap_or(&upper) {
            "RESERVATION_TIMELINE" => Some(Self::Timeline),
            plain => find(plain),
        };
        found.ok_or_else(|| {
            let wider = upper.replace("_BY_FOLDER", "_BY_ORGANIZATION");
            if find(&wider).is_some() {
                return Error::Invalid(format!(
                    "{upper} is not supported, since slotlog does not know which projects a \
                     folder has; filter {wider} on project_id"
                ));
            }
            let mut hint = suggestion(&upper, Self::all().map(Self::name));
            if hint.is_empty() {
                hint = format!("; the views are {}", Self::all().map(Self::name).format(", "));
            }
            Error::NotFound(format!("View {name}{hint}"))
        })
    }

    pub(crate) fn name(self) -> String {
        match self {
            Self::Stored(view, variant) => match variant.reach {
                Reach::Project => view.name.to_owned(),
                Reach::User(_) => format!("{}_BY_USER", view.name),
                Reach::Organization => format!("{}_BY_ORGANIZATION", view.name),
            },
            Self::Current(view) => view.name.to_owned(),
            Self::Timeline => reservations_timeline::NAME.to_owned(),
        }
    }

    pub(crate) fn meaning(self) -> String {
        match self {
            Self::Stored(view, variant) => match variant.reach {
                Reach::Project => view.meaning.to_owned(),
                Reach::User(_) => format!("{}, if the caller ran it", view.meaning),
                Reach::Organization => format!("{}, in every project", view.meaning),
            },
            Self::Current(view) => view.meaning.to_owned(),
            Self::Timeline => reservations_timeline::MEANING.to_owned(),
        }
    }

    /// The stored view that its rows come from.
    pub(crate) fn source(self) -> &'static View {
        match self {
            Self::Stored(view, _) => view,
            Self::Current(view) => view.changes,
            Self::Timeline => &RESERVATION_CHANGES,
        }
    }

    pub(crate) fn permission(self) -> &'static Permission {
        match self {
            Self::Stored(_, Variant { reach: Reach::User(permission), .. }) => permission,
            _ => self.source().permission,
        }
    }

    pub(crate) fn columns(self) -> Vec<Column> {
        match self {
            Self::Stored(view, variant) => {
                view.columns.iter().filter_map(|column| variant.shows(*column)).collect()
            }
            Self::Current(view) => view.columns().collect(),
            Self::Timeline => reservations_timeline::COLUMNS.to_vec(),
        }
    }

    pub(crate) fn schema(self) -> SchemaRef {
        let stored = self.source().archive_schema();
        let field = |column: Column| match stored.field_with_name(column.name) {
            Ok(own) => column.to_arrow().with_nullable(own.is_nullable()),
            Err(_) => column.to_arrow(),
        };
        Arc::new(Schema::new(Vec::from_iter(self.columns().into_iter().map(field))))
    }
}
