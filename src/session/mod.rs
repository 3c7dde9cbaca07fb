//! GoogleSQL over a catalog: the library's front door.

mod host;
mod tables;

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::dataframe::DataFrame;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlanBuilder;
use datafusion::optimizer::Optimizer;
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::TryStreamExt;

use self::tables::WithHost;
use crate::analysis::{Prices, Tables, engine};
use crate::error::Result;
use crate::googlesql::{self, Definitions, Rule};
use crate::provider::{Catalog, Optimizations, Statement};

/// Enough for a batch to be one of the store's blocks, uncut.
const BATCH_ROWS: usize = 1 << 15;

/// Runs GoogleSQL on a [`Catalog`]. Its variables, temporary tables and functions last as long as
/// it does.
///
/// ```
/// # use slotlog::{Catalog, Generator, Import, Session, Store};
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let store = Store::in_memory();
/// # Generator::new(100).add_to(Import::new(&store)).await?.commit().await?;
/// let mut session = Session::new(Catalog::new(&store).with_project("admin-project"));
/// session.set_parameter("name", "analytics-etl")?;
/// let history = session
///     .sql(
///         "SELECT change_timestamp, autoscale.current_slots
///          FROM `region-us`.INFORMATION_SCHEMA.RESERVATION_CHANGES
///          WHERE reservation_name = @name",
///     )
///     .await?;
/// history.show().await?;
/// # Ok(()) }
/// ```
pub struct Session {
    catalog: Catalog,
    host: Option<SessionContext>,
    /// What statements are optimized and run with.
    state: SessionState,
    definitions: Definitions,
    prices: Prices,
    #[cfg(feature = "ballista")]
    scheduler: Option<std::net::SocketAddr>,
}

impl Session {
    /// A session with an engine of its own.
    pub fn new(catalog: Catalog) -> Self {
        // No functions or file formats are registered, since GoogleSQL names none of DataFusion's.
        let config = SessionConfig::new().with_batch_size(BATCH_ROWS);
        Self::on(
            catalog,
            None,
            SessionStateBuilder::new().with_config(config),
            &Optimizer::new().rules,
        )
    }

    /// A session whose queries, with the store's cache, take about `bytes` of memory at most. Large
    /// sorts, groups and joins spill to the system's temporary folder; what cannot spill fails.
    pub fn with_memory_limit(catalog: Catalog, bytes: usize) -> Result<Self> {
        let switches =
            Optimizations { largest_hash_join: Some(bytes / 8), ..Optimizations::default() };
        let config = SessionConfig::new().with_option_extension(switches);
        // Each partition needs room for many batches, and to merge what it has spilled.
        let partitions = config.target_partitions().min(bytes.div_ceil(64 << 20)).max(1);
        let share = bytes / partitions;
        let config = config
            .with_target_partitions(partitions)
            .with_batch_size((share >> 15).clamp(1 << 9, BATCH_ROWS))
            .with_sort_spill_reservation_bytes((share / 32).min(10 << 20));
        // The pool is told of what operators hold, but not of the batches that pass between them.
        let pool = Arc::new(FairSpillPool::new(bytes / 2));
        let runtime = RuntimeEnvBuilder::new().with_memory_pool(pool).build_arc()?;
        let engine = SessionStateBuilder::new().with_config(config).with_runtime_env(runtime);
        Ok(Self::on(catalog, None, engine, &Optimizer::new().rules))
    }

    /// A session on a host's engine. It can read the host's tables, uses its memory pool and its
    /// settings as they are now, and changes nothing of it.
    pub fn with_context(catalog: Catalog, context: &SessionContext) -> Self {
        let state = context.state();
        let rules = state.optimizers().to_vec();
        Self::on(
            catalog,
            Some(context.clone()),
            SessionStateBuilder::new_from_existing(state),
            &rules,
        )
    }

    fn on(
        catalog: Catalog,
        host: Option<SessionContext>,
        builder: SessionStateBuilder,
        rules: &[Rule],
    ) -> Self {
        let state = engine(builder, rules);
        catalog.cache_within(&state);
        Self {
            catalog,
            host,
            state,
            definitions: Definitions::default(),
            prices: Prices::default(),
            #[cfg(feature = "ballista")]
            scheduler: None,
        }
    }

    /// A session with the same engine, memory limit, catalog and prices, and nothing defined.
    pub fn fork(&self) -> Self {
        Self {
            catalog: self.catalog.clone(),
            host: self.host.clone(),
            state: self.state.clone(),
            definitions: Definitions::default(),
            prices: self.prices.clone(),
            #[cfg(feature = "ballista")]
            scheduler: self.scheduler,
        }
    }

    /// What its statements read.
    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// Changes what later statements read. Variables, temporary tables and functions stay.
    pub fn set_catalog(&mut self, catalog: Catalog) {
        self.catalog = catalog;
    }

    /// Sends queries to the scheduler of a [cluster](crate::ClusterNode) that reads the same store.
    /// One that cannot travel runs here, and [`Script::notes`] says so.
    #[cfg(feature = "ballista")]
    pub fn set_cluster(&mut self, scheduler: std::net::SocketAddr) {
        self.scheduler = Some(scheduler);
    }

    /// Replaces the list prices of `slotlog_bill`.
    pub fn set_prices(&mut self, prices: Prices) {
        self.prices = prices;
    }

    /// Changes one of DataFusion's settings, or one of the [`Optimizations`],
    /// for this session.
    pub fn set_option(&mut self, key: &str, value: &str) -> Result<()> {
        Ok(self.state.config_mut().options_mut().set(key, value)?)
    }

    /// Gives `@name` a value. Each `?` of a script is named by its place: `1`, `2` and so on.
    pub fn set_parameter(&mut self, name: &str, value: impl Into<ScalarValue>) -> Result<()> {
        self.definitions.set_parameter(name, value.into())
    }

    /// Gives `@name` the value of a GoogleSQL type that `text` spells, as `bq --parameter` does.
    pub fn parse_parameter(&mut self, name: &str, data_type: &str, text: &str) -> Result<()> {
        self.definitions.parse_parameter(name, data_type, text)
    }

    /// Runs a script, and returns its last query ready to run.
    pub async fn sql(&mut self, sql: &str) -> Result<DataFrame> {
        let mut script = self.script(sql)?;
        let mut last = None;
        while let Some(outcome) = script.next().await? {
            if let Outcome::Rows(query) = outcome
                && let Some(earlier) = last.replace(query)
            {
                Outcome::Rows(earlier).discard().await?;
            }
        }
        let nothing =
            || Ok(DataFrame::new(self.state.clone(), LogicalPlanBuilder::empty(false).build()?));
        last.map_or_else(nothing, |query| Ok(*query))
    }

    /// Parses a script, to run a statement at a time.
    pub fn script(&mut self, sql: &str) -> Result<Script<'_>> {
        Ok(Script {
            steps: googlesql::Script::parse(sql)?,
            session: self,
            last: None,
            notes: Vec::new(),
        })
    }
}

impl std::fmt::Debug for Session {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Session").field("catalog", &self.catalog).finish_non_exhaustive()
    }
}

/// A script that is under way.
#[derive(Debug)]
pub struct Script<'a> {
    session: &'a mut Session,
    steps: googlesql::Script,
    last: Option<Arc<Statement>>,
    /// Those of the statements before the last.
    notes: Vec<String>,
}

/// What a statement gave.
#[derive(Debug)]
pub enum Outcome {
    /// A query, ready to run. It reads the store as it was when the statement began.
    Rows(Box<DataFrame>),
    /// Any other statement, which has taken effect.
    Done,
}

impl Outcome {
    /// Runs a query whose rows are not wanted, since it may still fail.
    pub async fn discard(self) -> Result<()> {
        if let Self::Rows(query) = self {
            query.execute_stream().await?.try_for_each(async |_| Ok(())).await?;
        }
        Ok(())
    }
}

impl Script<'_> {
    /// Whether no statement is left.
    pub fn is_finished(&self) -> bool {
        self.steps.is_finished()
    }

    /// Goes through the next statement, if there is one. An error ends the script.
    pub async fn next(&mut self) -> Result<Option<Outcome>> {
        if self.is_finished() {
            return Ok(None);
        }
        let (catalog, statement) = self.session.catalog.begin_statement().await?;
        self.notes = self.notes();
        self.last = Some(Arc::clone(&statement));
        let Session { ref state, ref prices, ref host, ref mut definitions, .. } = *self.session;
        let tables = Tables { catalog, statement, state: state.clone(), prices: prices.clone() };
        let surroundings = WithHost { tables, host: host.as_ref() };
        #[cfg(feature = "ballista")]
        let portable = self
            .session
            .scheduler
            .and_then(|_| googlesql::PortableQuery::next_of(&self.steps, definitions));
        let query = Box::pin(self.steps.step(definitions, &surroundings)).await?;
        #[cfg(feature = "ballista")]
        let query = match self.session.scheduler.filter(|_| query.is_some()) {
            Some(scheduler) => {
                crate::cluster::distribute(portable, &surroundings.tables, scheduler)
                    .await?
                    .or(query)
            }
            None => query,
        };
        Ok(Some(query.map_or(Outcome::Done, |query| Outcome::Rows(Box::new(query)))))
    }

    /// What should be known of the answers so far, such as that retention has hidden rows.
    pub fn notes(&self) -> Vec<String> {
        let all = self.notes.iter().cloned().chain(self.last.iter().flat_map(|last| last.notes()));
        itertools::Itertools::unique(all).collect()
    }
}
