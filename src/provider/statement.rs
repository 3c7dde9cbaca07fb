//! Gives all the scans of one statement the same snapshot.

use std::sync::{Arc, Weak};

use chrono::{DateTime, Utc};
use datafusion::catalog::Session;
use parking_lot::Mutex;

use crate::error::Result;
use crate::store::{Snapshot, Store};

/// What the scans of one statement share.
#[derive(Debug)]
pub(crate) struct Statement {
    pub snapshot: Arc<Snapshot>,
    pub started: DateTime<Utc>,
    /// What whoever runs it should know of its answer.
    notes: Mutex<Vec<String>>,
}

impl Statement {
    pub(super) async fn begin(store: &Store, started: DateTime<Utc>) -> Result<Arc<Self>> {
        Ok(Self::on(store.snapshot().await?, started))
    }

    pub(super) fn on(snapshot: Arc<Snapshot>, started: DateTime<Utc>) -> Arc<Self> {
        Arc::new(Self { snapshot, started, notes: Mutex::default() })
    }

    pub(crate) fn note(&self, note: impl Into<String>) {
        let (mut notes, note) = (self.notes.lock(), note.into());
        if !notes.contains(&note) {
            notes.push(note);
        }
    }

    pub(crate) fn notes(&self) -> Vec<String> {
        self.notes.lock().clone()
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
