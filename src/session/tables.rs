//! The tables of a session's statement: the catalog's, then the host's own.

use std::sync::Arc;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use datafusion::catalog::TableProvider;
use datafusion::common::{ScalarValue, TableReference};
use datafusion::datasource::ViewTable;
use datafusion::execution::SessionState;
use datafusion::prelude::SessionContext;

use crate::analysis::Tables;
use crate::error::Result;
use crate::googlesql::{ResolvedTable, Surroundings};

pub(super) struct WithHost<'a> {
    pub tables: Tables,
    pub host: Option<&'a SessionContext>,
}

#[async_trait]
impl Surroundings for WithHost<'_> {
    async fn table(&self, path: &[String]) -> Result<ResolvedTable> {
        if let Some(table) = self.tables.find(path).await? {
            return Ok(table);
        }
        // DataFusion's own SQL folds a name to lower case before it registers a table.
        let spellings = [path.to_vec(), path.iter().map(|part| part.to_lowercase()).collect()];
        for (context, path) in itertools::iproduct!(self.host, spellings) {
            let table = match path.iter().map(String::as_str).collect::<Vec<_>>()[..] {
                [table] => TableReference::bare(table),
                [schema, table] => TableReference::partial(schema, table),
                [catalog, schema, table] => TableReference::full(catalog, schema, table),
                _ => break,
            };
            if context.table_exist(table.clone()).unwrap_or(false) {
                let mut provider = context.table_provider(table).await?;
                // A view's plan is in the host's SQL, and may need rules that ours leave out.
                if let Some(plan) =
                    provider.get_logical_plan().map(|plan| context.state().optimize(&plan))
                {
                    provider = Arc::new(ViewTable::new(plan?, None));
                }
                return Ok(ResolvedTable { provider, conforms: false });
            }
        }
        Err(Tables::not_found(path))
    }

    fn call(
        &self,
        name: &str,
        arguments: &[ScalarValue],
    ) -> Option<Result<Arc<dyn TableProvider>>> {
        self.tables.call(name, arguments)
    }

    fn now(&self) -> DateTime<Utc> {
        self.tables.now()
    }

    fn state(&self) -> SessionState {
        self.tables.state()
    }
}
