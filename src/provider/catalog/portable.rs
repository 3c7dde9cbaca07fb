//! A catalog's options and one statement's commit, in a form that can be sent.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::{Catalog, Retention};
use crate::error::Result;
use crate::provider::Statement;
use crate::store::Store;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct PortableCatalog {
    project: Option<String>,
    location: Option<String>,
    as_of: Option<DateTime<Utc>>,
    has_retention: bool,
    caller: Option<String>,
    commit: (u64, String),
    started: DateTime<Utc>,
}

impl PortableCatalog {
    /// `None` under access rules, which no other process could be held to.
    pub(crate) fn of(catalog: &Catalog, statement: &Statement) -> Option<Self> {
        let Catalog { project, location, as_of, retention, caller, access, .. } = catalog.clone();
        access.is_none().then(|| Self {
            project,
            location,
            as_of,
            has_retention: retention == Retention::On,
            caller,
            commit: statement.snapshot.commit(),
            started: statement.started,
        })
    }

    pub(crate) async fn open(&self, store: &Store) -> Result<(Catalog, Arc<Statement>)> {
        let Self { project, location, as_of, has_retention, caller, commit, started } =
            self.clone();
        let statement = Statement::on(store.snapshot_of(&commit).await?, started);
        let retention = if has_retention { Retention::On } else { Retention::Off };
        let catalog =
            Catalog { project, location, as_of, retention, caller, ..Catalog::new(store) };
        Ok((catalog.within(&statement), statement))
    }
}
