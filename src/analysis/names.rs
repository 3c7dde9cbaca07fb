//! Which table a name stands for, in GoogleSQL and in a host's SQL alike.

use std::sync::Arc;

use datafusion::catalog::TableProvider;

use super::table::Analysis;
use super::tables::TABLES;
use super::timeline::TimelineTable;
use crate::error::{Error, Result, suggestion};
use crate::provider::{Catalog, CurrentTable};
use crate::views::{self, Served};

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
