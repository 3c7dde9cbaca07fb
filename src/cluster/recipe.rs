//! All that it takes to make one query's plan again.

use ballista_core::extension::SessionConfigExt;
use datafusion::dataframe::DataFrame;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::optimizer::Optimizer;
use datafusion::prelude::SessionConfig;
use serde::{Deserialize, Serialize};

use crate::analysis::{Prices, Tables, engine};
use crate::error::Result;
use crate::googlesql::PortableQuery;
use crate::provider::{Optimizations, PortableCatalog};
use crate::store::Store;

/// Into how many tasks a stage is cut, unless `datafusion.execution.target_partitions` is set.
const PARTITIONS: usize = 16;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Recipe {
    query: PortableQuery,
    catalog: PortableCatalog,
    /// The settings that the session has changed.
    settings: Vec<(String, String)>,
}

impl Recipe {
    pub(super) fn new(
        query: PortableQuery,
        catalog: PortableCatalog,
        state: &SessionState,
    ) -> Self {
        let usual = SessionConfig::new().with_option_extension(Optimizations::default());
        let usual = usual.options().entries();
        let changed =
            state.config_options().entries().into_iter().filter(|own| !usual.contains(own));
        let settings = changed.filter_map(|own| Some((own.key, own.value?))).collect();
        Self { query, catalog, settings }
    }

    pub(super) fn config(&self) -> Result<SessionConfig> {
        // Ballista's settings turn off what works only within one process, such as dynamic filters.
        let mut config = SessionConfig::new_with_ballista()
            .with_target_partitions(PARTITIONS)
            .with_option_extension(Optimizations::default());
        for (key, value) in &self.settings {
            let is_ours = !key.contains('.');
            config
                .options_mut()
                .set(&if is_ours { format!("slotlog.{key}") } else { key.clone() }, value)?;
        }
        Ok(config)
    }

    pub(super) async fn query(&self, store: &Store) -> Result<DataFrame> {
        let (catalog, statement) = self.catalog.open(store).await?;
        let builder = SessionStateBuilder::new().with_config(self.config()?);
        let state = engine(builder, &Optimizer::new().rules);
        self.query.plan(&Tables { catalog, statement, state, prices: Prices::default() }).await
    }
}
