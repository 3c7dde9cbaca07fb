//! Which table a name stands for, in GoogleSQL and in a host's SQL alike.

use std::sync::Arc;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use datafusion::catalog::TableProvider;
use datafusion::common::ScalarValue;
use datafusion::execution::SessionState;

use super::bill::{BILL_FUNCTION, Prices, bill_table};
use super::table::Analysis;
use super::tables::TABLES;
use super::timeline::TimelineTable;
use crate::error::{Error, Result, suggestion};
use crate::googlesql::{ResolvedTable, Surroundings};
use crate::provider::{Catalog, CurrentTable, Statement};
use crate::views::{self, Served, region};

const INFORMATION_SCHEMA: &str = "INFORMATION_SCHEMA";

/// The name of the schema that holds the archive.
pub(crate) const ARCHIVE_SCHEMA: &str = "slotlog";

/// The tables of that schema.
pub(crate) fn archive_names() -> impl Iterator<Item = String> {
    let stored = views::ALL.iter().map(|view| view.name().to_ascii_lowercase());
    stored.chain(TABLES.iter().map(|table| table.name.to_owned()))
}

impl Catalog {
    /// An INFORMATION_SCHEMA view, such as `RESERVATIONS` or `JOBS_BY_USER`.
    ///
    /// `region` is a location such as `us`, or `*` for all.
    pub async fn table(
        &self,
        project: Option<&str>,
        region: Option<&str>,
        name: &str,
    ) -> Result<Arc<dyn TableProvider>> {
        let view = Served::named(name)?;
        let source = self.source(project, region, view).await?;
        Ok(match view {
            Served::Stored(..) => Arc::new(source),
            Served::Current(view) => Arc::new(CurrentTable::new(view, source)),
            Served::Timeline => Arc::new(TimelineTable::new(self.clone(), source)),
        })
    }

    /// A table of the schema `slotlog`: a view's [archive](Self::archive), or an analysis.
    pub fn archive_table(&self, name: &str) -> Result<Arc<dyn TableProvider>> {
        let is_named = |own: &str| own.eq_ignore_ascii_case(name);
        if let Some(view) = views::ALL.iter().find(|view| is_named(view.name())) {
            return Ok(self.archive(view));
        } else if let Some(table) = TABLES.iter().find(|table| is_named(table.name)) {
            return Ok(Arc::new(Analysis { table, catalog: self.clone() }));
        }
        let hint = match Served::named(name) {
            Ok(view) => format!("; {} is only in INFORMATION_SCHEMA", view.name()),
            Err(_) => suggestion(name, archive_names()),
        };
        Err(Error::NotFound(format!("Table {ARCHIVE_SCHEMA}.{name}{hint}")))
    }
}

/// What the paths of one statement's tables mean.
#[derive(Clone)]
pub(crate) struct Tables {
    pub catalog: Catalog,
    pub statement: Arc<Statement>,
    pub state: SessionState,
    pub prices: Prices,
}

impl Tables {
    /// `None` if the path is not of the form that ours have.
    pub(crate) async fn find(&self, path: &[String]) -> Result<Option<ResolvedTable>> {
        let provider = match path {
            [place @ .., schema, view] if schema.eq_ignore_ascii_case(INFORMATION_SCHEMA) => {
                let region = place.last().and_then(|last| {
                    Some(last.to_ascii_lowercase().strip_prefix(region::PREFIX)?.to_owned())
                });
                // A project's id may have a domain, and so dots, in it.
                let project = place[..place.len() - usize::from(region.is_some())].join(".");
                let project = Some(project.as_str()).filter(|project| !project.is_empty());
                self.catalog.table(project, region.as_deref(), view).await?
            }
            [schema, table] if schema.eq_ignore_ascii_case(ARCHIVE_SCHEMA) => {
                self.catalog.archive_table(table)?
            }
            _ => return Ok(None),
        };
        Ok(Some(ResolvedTable { provider, conforms: true }))
    }

    pub(crate) fn not_found(path: &[String]) -> Error {
        let last = path.last().map_or("", String::as_str);
        let served = Served::named(last).ok();
        let served = served.map(|view| format!("`region-*`.{INFORMATION_SCHEMA}.{}", view.name()));
        let archived = archive_names().find(|name| name.eq_ignore_ascii_case(last));
        let meant =
            served.into_iter().chain(archived.map(|name| format!("{ARCHIVE_SCHEMA}.{name}")));
        let hint = match itertools::join(meant, ", or ") {
            meant if meant.is_empty() => suggestion(last, Served::all().map(Served::name)),
            meant => format!("; did you mean {meant}?"),
        };
        Error::NotFound(format!("Table {}{hint}", path.join(".")))
    }
}

#[async_trait]
impl Surroundings for Tables {
    async fn table(&self, path: &[String]) -> Result<ResolvedTable> {
        self.find(path).await?.ok_or_else(|| Self::not_found(path))
    }

    fn call(
        &self,
        name: &str,
        arguments: &[ScalarValue],
    ) -> Option<Result<Arc<dyn TableProvider>>> {
        name.eq_ignore_ascii_case(BILL_FUNCTION)
            .then(|| bill_table(&self.catalog, &self.prices, arguments))
    }

    fn now(&self) -> DateTime<Utc> {
        self.statement.started
    }

    fn state(&self) -> SessionState {
        self.state.clone()
    }
}
