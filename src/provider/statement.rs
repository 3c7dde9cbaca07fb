//! Gives all the scans of one statement the same snapshot.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use chrono::{DateTime, Utc};
use datafusion::catalog::Session;
use parking_lot::Mutex;

use crate::error::Result;
use crate::store::{Snapshot, Store};
use crate::views::View;

/// What the scans of one statement share.
#[derive(Debug)]
pub(crate) struct Statement {
    pub(super) snapshot: Arc<Snapshot>,
    pub started: DateTime<Utc>,
    /// The views in which retention has hidden rows that the statement asked for.
    hidden: Mutex<BTreeMap<&'static str, &'static View>>,
}

impl Statement {
    pub(super) async fn begin(store: &Store, started: DateTime<Utc>) -> Result<Arc<Self>> {
        let snapshot = store.snapshot().await?;
        Ok(Arc::new(Self { snapshot, started, hidden: Mutex::default() }))
    }

    pub(super) fn note_hidden(&self, view: &'static View) {
        self.hidden.lock().insert(view.name(), view);
    }

    pub(crate) fn views_with_hidden_rows(&self) -> Vec<&'static View> {
        self.hidden.lock().values().copied().collect()
    }
}

/// The statements that hosts are planning or running.
///
/// A host tells us nothing of where its statements begin, but gives each one its own start time.
/// An entry lasts as long as a plan holds it.
#[derive(Debug, Default)]
pub(super) struct HostStatements(Mutex<Vec<(HostKey, Weak<Statement>)>>);

type HostKey = (String, Option<DateTime<Utc>>);

impl HostStatements {
    pub(super) async fn of(&self, session: &dyn Session, store: &Store) -> Result<Arc<Statement>> {
        let started = session.execution_props().query_execution_start_time;
        let key = (session.session_id().to_owned(), started);
        let fresh = Statement::begin(store, started.unwrap_or_else(Utc::now)).await?;

        let mut statements = self.0.lock();
        statements.retain(|(_, statement)| statement.strong_count() > 0);
        let earlier = statements.iter().find(|(other, _)| *other == key);
        Ok(earlier.and_then(|(_, statement)| statement.upgrade()).unwrap_or_else(|| {
            statements.push((key, Arc::downgrade(&fresh)));
            fresh
        }))
    }
}
