//! Resolves a project, a region and a view to a table, under one set of options.

use std::collections::BTreeSet;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use datafusion::catalog::{Session, TableProvider};

use super::access::Access;
use super::current::CurrentTable;
use super::statement::{HostStatements, Statement};
use super::table::{Scope, ViewTable};
use crate::error::{Error, Result, suggestion};
use crate::store::{Snapshot, Status, Store};
use crate::views::{self, CurrentView, View, region};

/// Whether INFORMATION_SCHEMA views hide what BigQuery would have forgotten.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Retention {
    /// An object's life leaves 41 days after its DELETE, and a failover 180 days after it began.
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
    pub(super) store: Store,
    project: Option<String>,
    location: Option<String>,
    pub(super) as_of: Option<DateTime<Utc>>,
    pub(super) retention: Retention,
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
            location: None,
            as_of: None,
            retention: Retention::On,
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

    /// Lets each view be read only where `access` has its permission.
    pub fn with_access(mut self, access: Access) -> Self {
        self.access = Some(Arc::new(access));
        self
    }

    /// An INFORMATION_SCHEMA view. `region` is a location such as `us`, or `*` for all.
    pub async fn view(
        &self,
        project: Option<&str>,
        region: Option<&str>,
        view: &'static View,
    ) -> Result<Arc<dyn TableProvider>> {
        Ok(Arc::new(self.view_table(project, region, view).await?))
    }

    /// An INFORMATION_SCHEMA view of what exists now, or at [the as-of time](Self::with_as_of).
    pub async fn current(
        &self,
        project: Option<&str>,
        region: Option<&str>,
        view: &'static CurrentView,
    ) -> Result<Arc<dyn TableProvider>> {
        // What retention hides has been deleted, so it is not missed here.
        let whole = self.clone().with_retention(Retention::Off);
        let changes = whole.view_table(project, region, view.changes()).await?;
        Ok(Arc::new(CurrentTable::try_new(view, changes)?))
    }

    /// The INFORMATION_SCHEMA view of either kind that has this name.
    pub(crate) async fn named(
        &self,
        project: Option<&str>,
        region: Option<&str>,
        name: &str,
    ) -> Result<Arc<dyn TableProvider>> {
        match CurrentView::named(name) {
            Some(view) => self.current(project, region, view).await,
            None => self.view(project, region, View::named(name)?).await,
        }
    }

    async fn view_table(
        &self,
        project: Option<&str>,
        region: Option<&str>,
        view: &'static View,
    ) -> Result<ViewTable> {
        let snapshot = self.snapshot().await?;
        self.store.require_created(&snapshot)?;
        let project = self.resolve_project(&snapshot, project, view)?;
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
        Ok(ViewTable::new(self.clone(), view, Scope::Project { project, region }))
    }

    /// A view's whole archive: every project and region, with no retention, and with the columns
    /// `region`, `time_unit` and `extra`.
    pub fn archive(&self, view: &'static View) -> Arc<dyn TableProvider> {
        Arc::new(ViewTable::new(self.clone(), view, Scope::Archive))
    }

    /// What the store holds. Under [`Access`] it lists only what may be read, and no commits.
    pub async fn status(&self) -> Result<Status> {
        let snapshot = self.snapshot().await?;
        let mut holdings = snapshot.holdings();
        holdings.retain(|holding| self.permits(&holding.project, holding.view));
        let commits = match self.access {
            None => self.store.recent_commits(&snapshot).await?,
            Some(_) => Vec::new(),
        };
        Ok(Status { holdings, commits })
    }

    /// A copy whose tables all read the store as it is now.
    pub(crate) async fn begin_statement(&self) -> Result<(Self, Arc<Statement>)> {
        let statement = Statement::begin(&self.store, self.as_of.unwrap_or_else(Utc::now)).await?;
        let statements = Statements::Ours(Arc::clone(&statement));
        Ok((Self { statements, ..self.clone() }, statement))
    }

    pub(super) async fn statement(&self, session: &dyn Session) -> Result<Arc<Statement>> {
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

    fn permits(&self, project: &str, view: &View) -> bool {
        self.access.as_ref().is_none_or(|access| access.permits(project, view.permission()))
    }

    /// Fails unless every project is permitted. The error names none, since listings must not.
    pub(super) fn authorize<'a>(
        &self,
        view: &View,
        projects: impl IntoIterator<Item = &'a str>,
        which: &str,
    ) -> Result<()> {
        match &self.access {
            Some(access) if !projects.into_iter().all(|project| self.permits(project, view)) => {
                Err(Error::AccessDenied(format!(
                    "{} needs the permission {} to read {} in {which}",
                    access.principal(),
                    view.permission().name,
                    view.name(),
                )))
            }
            _ => Ok(()),
        }
    }

    /// The store's projects in which some view may be read.
    pub(super) fn projects<'a>(&self, snapshot: &'a Snapshot) -> BTreeSet<&'a str> {
        let mut projects = snapshot.projects();
        projects.retain(|project| views::ALL.iter().any(|view| self.permits(project, view)));
        projects
    }

    /// The regions in which a project has rows that may be read, or any project has.
    pub(super) fn regions<'a>(
        &self,
        snapshot: &'a Snapshot,
        project: Option<&str>,
    ) -> BTreeSet<&'a str> {
        let scopes = snapshot.scopes().filter(|(view, scope)| {
            project.is_none_or(|project| project == scope.project)
                && self.permits(&scope.project, view)
        });
        scopes.map(|(_, scope)| scope.region.as_str()).collect()
    }

    pub(super) fn allows_region(&self, region: &str) -> bool {
        self.location.as_ref().is_none_or(|location| location == region)
    }

    fn resolve_project(
        &self,
        snapshot: &Snapshot,
        named: Option<&str>,
        view: &View,
    ) -> Result<String> {
        let projects = Vec::from_iter(self.projects(snapshot));
        let choices = || match projects.as_slice() {
            [] => "the store has no rows".to_owned(),
            _ => format!("the store has {}", projects.join(", ")),
        };
        match (named.or(self.project.as_deref()), projects.as_slice()) {
            (Some(project), _) => {
                // Asked first, so that the answer does not tell whether the project exists.
                self.authorize(view, [project], "that project")?;
                match projects.contains(&project) {
                    true => Ok(project.to_owned()),
                    false => Err(Error::NotFound(format!("Project {project}; {}", choices()))),
                }
            }
            (None, [only]) => Ok((*only).to_owned()),
            (None, []) => {
                self.authorize(view, [""], "some project")?;
                Err(Error::NotFound(format!("Any project; {}", choices())))
            }
            (None, _) => Err(Error::Invalid(format!(
                "name a project, before the region or with --project; {}",
                choices()
            ))),
        }
    }

    fn resolve_region(&self, snapshot: &Snapshot, named: &str) -> Result<String> {
        let region = region::parse(named).map_err(Error::Invalid)?;
        if !region::KNOWN.contains(&region.as_str()) {
            let stored = self.regions(snapshot, None);
            if !stored.contains(region.as_str()) {
                let hint = suggestion(&region, region::KNOWN.iter().chain(&stored));
                return Err(Error::NotFound(format!("Region {region}{hint}")));
            }
        }
        match &self.location {
            Some(location) if !self.allows_region(&region) => Err(Error::NotFound(format!(
                "`region-{region}` was not found in location {location}"
            ))),
            _ => Ok(region),
        }
    }
}
