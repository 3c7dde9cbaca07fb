//! Runs GoogleSQL: the engine that suits it, and the analyses' own queries.

use std::sync::Arc;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use datafusion::arrow::json::ArrayWriter;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::ScalarValue;
use datafusion::dataframe::DataFrame;
use datafusion::datasource::empty::EmptyTable;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::optimizer::Optimizer;
use datafusion::prelude::SessionConfig;
use serde::de::DeserializeOwned;

use super::bill::Prices;
use super::names::Tables;
use crate::error::{Error, Result};
use crate::googlesql::{self, Definitions, ResolvedTable, Rule, Script, Surroundings};
use crate::provider::{Catalog, Optimizations, Retention, Statement, YieldInJoins, with_rules};
use crate::views::AUDIT_LOG;

/// An engine for GoogleSQL, with those of `rules` that suit it.
pub(crate) fn engine(mut builder: SessionStateBuilder, rules: &[Rule]) -> SessionState {
    // DataFusion's two planners disagree on whether `x IS TRUE` can be NULL.
    let options = builder.config().get_or_insert_default().options_mut();
    options.execution.skip_physical_aggregate_schema_check = true;
    with_rules(builder)
        .with_physical_optimizer_rule(Arc::new(YieldInJoins))
        .with_optimizer_rules(googlesql::optimizer_rules(rules))
        .build()
}

/// Runs the analyses' own queries, all on one snapshot.
pub(super) struct Queries(Tables);

impl Queries {
    /// For a table that `session` is scanning.
    pub(super) async fn within(catalog: &Catalog, session: &dyn Session) -> Result<Self> {
        let mut config = session.config().clone();
        // The order of tied rows is certain only where the scan itself computes a window.
        let largest_hash_join = Optimizations::of(config.options()).largest_hash_join;
        config
            .options_mut()
            .extensions
            .insert(Optimizations { largest_hash_join, ..Default::default() });
        let builder = SessionStateBuilder::new()
            .with_config(config)
            .with_runtime_env(Arc::clone(session.runtime_env()));
        Ok(Self::on(catalog, catalog.statement(session).await?, builder))
    }

    pub(super) async fn begin(catalog: &Catalog) -> Result<Self> {
        let builder =
            SessionStateBuilder::new().with_config(SessionConfig::new().with_batch_size(1 << 15));
        let (catalog, statement) = catalog.begin_statement().await?;
        Ok(Self::on(&catalog.only_its_project(&statement)?, statement, builder))
    }

    fn on(catalog: &Catalog, statement: Arc<Statement>, builder: SessionStateBuilder) -> Self {
        let (catalog, state) =
            (catalog.within(&statement), engine(builder, &Optimizer::new().rules));
        Self(Tables { catalog, statement, state, prices: Prices::default() })
    }

    /// See [`Catalog::since`].
    pub(super) fn since(&self, time: i64) -> Self {
        Self(Tables { catalog: self.0.catalog.since(time), ..self.0.clone() })
    }

    pub(super) fn catalog(&self) -> &Catalog {
        &self.0.catalog
    }

    pub(super) fn statement(&self) -> &Statement {
        &self.0.statement
    }

    pub(super) fn state(&self) -> &SessionState {
        &self.0.state
    }

    /// The time at which the history is seen, in microseconds.
    pub(super) fn now_micros(&self) -> i64 {
        self.0.catalog.now(&self.0.statement)
    }

    /// `@location` is the only region that is covered, or NULL.
    pub(super) async fn plan(&self, sql: &str, parameters: &[(&str, i64)]) -> Result<DataFrame> {
        let mut definitions = Definitions::default();
        let location = ScalarValue::Utf8View(self.0.catalog.location.clone());
        definitions.set_parameter("location", location)?;
        for &(name, value) in parameters {
            definitions.set_parameter(name, value.into())?;
        }
        let query = Box::pin(Script::parse(sql)?.step(&mut definitions, self)).await?;
        query.ok_or_else(|| Error::Invalid("an analysis must be a query".to_owned()))
    }

    /// A query's rows, each as a `T` whose fields are its columns.
    pub(super) async fn rows<T: DeserializeOwned>(
        &self,
        sql: &str,
        parameters: &[(&str, i64)],
    ) -> Result<Vec<T>> {
        let mut json = ArrayWriter::new(Vec::new());
        for batch in self.plan(sql, parameters).await?.collect().await? {
            json.write(&batch)?;
        }
        json.finish()?;
        serde_json::from_slice(&json.into_inner())
            .map_err(|error| Error::Invalid(error.to_string()))
    }
}

#[async_trait]
impl Surroundings for Queries {
    async fn table(&self, path: &[String]) -> Result<ResolvedTable> {
        let Tables { catalog, statement, .. } = &self.0;
        let provider = match path.last().map(String::as_str) {
            Some(name @ ("jobs" | "jobs_timeline")) => {
                let whole = catalog.clone().with_retention(Retention::Off);
                whole.table(None, None, &format!("{name}_BY_ORGANIZATION")).await.ok()
            }
            // Few who may list reservations may read logs too.
            Some("audit_log") if !catalog.may_read(&AUDIT_LOG, statement) => {
                statement.note(
                    "calls are not compared with changes, since the audit log may not be read",
                );
                Some(Arc::new(EmptyTable::new(AUDIT_LOG.archive_schema())) as _)
            }
            _ => None,
        };
        match provider {
            Some(provider) => Ok(ResolvedTable { provider, conforms: true }),
            // Jobs are of other projects than the reservations that they use.
            None if path.last().is_some_and(|name| name.starts_with("jobs")) => {
                let provider = catalog.with_all_projects().archive_table(&path[path.len() - 1])?;
                Ok(ResolvedTable { provider, conforms: true })
            }
            None => self.0.table(path).await,
        }
    }

    fn call(&self, _: &str, _: &[ScalarValue]) -> Option<Result<Arc<dyn TableProvider>>> {
        None
    }

    fn now(&self) -> DateTime<Utc> {
        DateTime::from_timestamp_micros(self.now_micros()).unwrap_or_default()
    }

    fn state(&self) -> SessionState {
        self.0.state.clone()
    }
}
