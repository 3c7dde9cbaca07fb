//! Resolves a project, a region and a view to a table, under one set of options.

mod authorize;
mod places;
#[cfg(feature = "ballista")]
pub(super) mod portable;

use std::collections::BTreeSet;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use datafusion::catalog::{Session, TableProvider};
use datafusion::execution::SessionState;
use datafusion::logical_expr::Expr;

use crate::error::{Error, Result};
use crate::provider::access::{Access, Need};
use crate::provider::scan::literals;
use crate::provider::statement::{HostStatements, Statement};
use crate::provider::table::{Scope, ViewTable};
use crate::store::{Pull, Snapshot, Status, Store};
use crate::views::{PROJECT, RESERVATION_CHANGES, Served, Variant, View, region};

/// Whether INFORMATION_SCHEMA views hide what BigQuery would have forgotten.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Retention {
    /// An object's life leaves 41 days after its DELETE, and a failover or a job 180 days after it
    /// began.
    #[default]
    On,
    /// Every row shows.
    Off,
}

/// The views of a [`Store`], as DataFusion tables.
///
/// [`register`](Self::register) adds them to a host's `SessionContext`, and
/// [`Session`](crate::Session) queries them in GoogleSQL. The options are fixed here, so no SQL can
/// change them.
#[derive(Debug, Clone)]
#[must_use]
pub struct Catalog {
    pub(crate) store: Store,
    project: Option<String>,
    /// The only projects that the archive tables have, if not all.
    pub(super) only_projects: Option<BTreeSet<String>>,
    /// If set, changes before an object's last one before this microsecond may be left out.
    pub(super) since: Option<i64>,
    pub(crate) location: Option<String>,
    pub(super) as_of: Option<DateTime<Utc>>,
    pub(crate) retention: Retention,
    caller: Option<String>,
    access: Option<Arc<Access>>,
    statements: Statements,
}

/// Where a scan gets its snapshot.
#[derive(Debug, Clone)]
enum Statements {
    Ours(Arc<Statement>),
    Hosts(Arc<HostStatements>),
}

impl Catalog {
    /// All of the store, as BigQuery would show it now.
    pub fn new(store: &Store) -> Self {
        Self {
            store: store.clone(),
            project: None,
            only_projects: None,
            since: None,
            location: None,
            as_of: None,
            retention: Retention::On,
            caller: None,
            access: None,
            statements: Statements::Hosts(Arc::default()),
        }
    }

    /// Sets the project that a name with none means. A store with one project needs no such option.
    pub fn with_project(mut self, project: &str) -> Self {
        self.project = Some(project.to_owned());
        self
    }

    /// Makes it an error to name any other region, as it is in BigQuery.
    pub fn with_location(mut self, location: &str) -> Result<Self> {
        self.location = Some(region::parse(location).map_err(Error::Invalid)?);
        Ok(self)
    }

    /// Shows the history as it stood at `time`, and counts retention from then.
    pub fn with_as_of(mut self, time: DateTime<Utc>) -> Self {
        self.as_of = Some(time);
        self
    }

    /// Turns retention on or off. The archive tables never have any.
    pub fn with_retention(mut self, retention: Retention) -> Self {
        self.retention = retention;
        self
    }

    /// Says whose jobs the `_BY_USER` views show, such as `user:EMAIL`. It restricts nothing.
    pub fn with_caller(mut self, principal: &str) -> Self {
        self.caller = Some(principal.to_owned());
        self
    }

    /// Lets each view be read only where `access` has its permission. Its principal is the caller.
    pub fn with_access(mut self, access: Access) -> Self {
        self.access = Some(Arc::new(access));
        self
    }

    pub(super) fn without_access(self) -> Self {
        Self { access: None, ..self }
    }

    /// The stored rows behind an INFORMATION_SCHEMA view. `region` may be `*`.
    pub(crate) async fn source(
        &self,
        project: Option<&str>,
        region: Option<&str>,
        served: Served,
    ) -> Result<ViewTable> {
        let (snapshot, view) = (self.snapshot().await?, served.source());
        self.store.require_created(&snapshot)?;
        let project = self.resolve_project(&snapshot, project, Need::of(served))?;
        let region = match region {
            None if view.located_by.is_some() => {
                let name = view.name();
                return Err(Error::Invalid(format!(
                    "{name} needs a region, as in `region-us`.INFORMATION_SCHEMA.{name}; \
                     `region-*` means all of them"
                )));
            }
            None | Some("*") => None,
            Some(region) => Some(self.resolve_region(&snapshot, region)?),
        };
        let (variant, retention) = match served {
            Served::Stored(_, variant) => (variant, self.retention),
            // These have rules of their own for what they show.
            Served::Current(_) | Served::Timeline => (&Variant::BY_PROJECT, Retention::Off),
        };
        let catalog = self.clone().with_retention(retention);
        Ok(ViewTable::new(catalog, view, Scope::Served { variant, project, region }))
    }

    /// A view's whole archive: every project and region, with no retention, and with the columns
    /// `region`, `time_unit` and `extra`.
    pub fn archive(&self, view: &'static View) -> Arc<dyn TableProvider> {
        Arc::new(self.archive_source(view))
    }

    pub(crate) fn archive_source(&self, view: &'static View) -> ViewTable {
        ViewTable::new(self.clone(), view, Scope::Archive)
    }

    /// What the store holds, and its last `commits`. Under [`Access`] it lists only what may be read, and no commits.
    pub async fn status(&self, commits: usize) -> Result<Status> {
        let snapshot = self.snapshot().await?;
        let mut holdings = snapshot.holdings();
        holdings.retain(|holding| {
            self.permits(&Need::of_archive(holding.view), Some(&holding.project))
        });
        let commits = match self.access {
            None => self.store.recent_commits(&snapshot, commits).await?,
            Some(_) => Vec::new(),
        };
        Ok(Status { holdings, commits })
    }

    /// A copy whose tables all read the store as it is now.
    pub(crate) async fn begin_statement(&self) -> Result<(Self, Arc<Statement>)> {
        let statement = Statement::begin(&self.store, self.as_of.unwrap_or_else(Utc::now)).await?;
        Ok((self.within(&statement), statement))
    }

    /// A copy whose tables all read what `statement` does.
    pub(crate) fn within(&self, statement: &Arc<Statement>) -> Self {
        Self { statements: Statements::Ours(Arc::clone(statement)), ..self.clone() }
    }

    /// A copy whose archive has only the projects that `filters` let pass.
    ///
    /// Only literals narrow them. Any other filter would have to be shown the names of projects
    /// that are not permitted, and its errors could repeat them.
    pub(crate) fn narrowed_by(&self, filters: &[Expr]) -> Self {
        let both = self.only_projects.clone().into_iter().chain(literals(filters, PROJECT));
        Self { only_projects: both.reduce(|a, b| &a & &b), ..self.clone() }
    }

    /// A copy for a query that needs only each object's state at `time`, and its changes from then on.
    pub(crate) fn since(&self, time: i64) -> Self {
        Self { since: self.since.max(Some(time)), ..self.clone() }
    }

    /// A copy whose archive has only its project, if it has one.
    pub(crate) fn only_its_project(&self, statement: &Statement) -> Result<Self> {
        self.store.require_created(&statement.snapshot)?;
        if let Some(location) = &self.location {
            self.resolve_region(&statement.snapshot, location)?;
        }
        let need = Need::of_archive(&RESERVATION_CHANGES);
        let project =
            self.project.as_ref().map(|_| self.resolve_project(&statement.snapshot, None, need));
        let only_projects = project.transpose()?.flatten().map(|project| [project].into());
        Ok(Self { only_projects, ..self.clone() })
    }

    pub(crate) fn with_all_projects(&self) -> Self {
        Self { only_projects: None, ..self.clone() }
    }

    /// The pulls of the views and projects that may be read.
    pub(crate) fn pulls<'a>(&self, statement: &'a Statement) -> impl Iterator<Item = &'a Pull> {
        statement.snapshot.pulls().iter().filter(|pull| {
            let permitted = |view| self.permits(&Need::of(view), Some(&pull.project));
            self.only_projects.as_ref().is_none_or(|only| only.contains(&pull.project))
                && Served::named(&pull.view).is_ok_and(permitted)
        })
    }

    pub(crate) async fn statement(&self, session: &dyn Session) -> Result<Arc<Statement>> {
        match &self.statements {
            Statements::Ours(statement) => Ok(Arc::clone(statement)),
            Statements::Hosts(statements) => statements.of(session, &self.store).await,
        }
    }

    async fn snapshot(&self) -> Result<Arc<Snapshot>> {
        match &self.statements {
            Statements::Ours(statement) => Ok(Arc::clone(&statement.snapshot)),
            Statements::Hosts(_) => self.store.snapshot().await,
        }
    }

    /// The time at which a statement sees the history, in microseconds.
    pub(crate) fn now(&self, statement: &Statement) -> i64 {
        self.as_of.unwrap_or(statement.started).timestamp_micros()
    }

    pub(crate) fn cache_within(&self, engine: &SessionState) {
        self.store.cache_within(&engine.runtime_env().memory_pool);
    }
}
