//! Adds the views to a host's `SessionContext`: a catalog for each project, a schema for each
//! region, and the archive as one more schema of the host's default catalog.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{
    CatalogProvider, CatalogProviderList, SchemaProvider, TableFunctionArgs, TableFunctionImpl,
    TableProvider,
};
use datafusion::common::ScalarValue;
use datafusion::error::Result as DataFusionResult;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::prelude::SessionContext;

use crate::analysis::{ARCHIVE_SCHEMA, BILL_FUNCTION, Prices, archive_names, bill_table};
use crate::error::{Error, Result};
use crate::provider::{Catalog, with_rules};
use crate::views::{Served, region};

impl Catalog {
    /// Adds the views to `context`, leaving its own tables and settings as they are.
    ///
    /// Its SQL can then name `"my-project"."region-us".reservation_changes`,
    /// `"my-project"."region-*".failover_history` and `slotlog.reservation_changes`. Projects that
    /// are imported later appear by themselves. A catalog of the host's own hides a project of the
    /// same name.
    ///
    /// It also adds slotlog's [optimizer rules](crate::Optimizations).
    /// DataFusion forgets prepared statements when it takes a rule, so call
    /// this before any `PREPARE`.
    pub fn register(&self, context: &SessionContext) -> Result<()> {
        let state = context.state();
        let default_name = &state.config_options().catalog.default_catalog;
        let default = context.catalog(default_name).ok_or_else(|| {
            Error::NotFound(format!("The context's default catalog, {default_name}"))
        })?;
        let archive = Schema { catalog: self.clone(), place: None };
        if default
            .schema(ARCHIVE_SCHEMA)
            .is_some_and(|schema| schema.downcast_ref::<Schema>().is_none())
        {
            return Err(Error::Invalid(format!(
                "the context has its own schema named {ARCHIVE_SCHEMA}"
            )));
        }
        default.register_schema(ARCHIVE_SCHEMA, Arc::new(archive))?;

        // Registering again replaces the earlier views, whose access may have been wider.
        let list = state.catalog_list();
        let host = list.downcast_ref::<Projects>().map_or(list, |earlier| &earlier.host);
        context.register_catalog_list(Arc::new(Projects {
            catalog: self.clone(),
            host: Arc::clone(host),
        }));

        context.register_udtf(BILL_FUNCTION, Arc::new(BillFunction(self.clone())));
        self.cache_within(&state);

        // A context takes a physical rule only through a new state.
        let engine = with_rules(SessionStateBuilder::new_from_existing(context.state()));
        *context.state_ref().write() = engine.with_session_id(context.session_id()).build();
        Ok(())
    }
}

#[derive(Debug)]
struct BillFunction(Catalog);

impl TableFunctionImpl for BillFunction {
    fn call_with_args(&self, call: TableFunctionArgs) -> DataFusionResult<Arc<dyn TableProvider>> {
        let constant = |expr: &Expr| expr.as_literal().cloned().unwrap_or(ScalarValue::Null);
        Ok(bill_table(
            &self.0,
            &Prices::default(),
            &Vec::from_iter(call.exprs().iter().map(constant)),
        )?)
    }
}

/// The host's catalogs, then one for each project.
#[derive(Debug)]
struct Projects {
    catalog: Catalog,
    host: Arc<dyn CatalogProviderList>,
}

impl CatalogProviderList for Projects {
    fn register_catalog(
        &self,
        name: String,
        catalog: Arc<dyn CatalogProvider>,
    ) -> Option<Arc<dyn CatalogProvider>> {
        self.host.register_catalog(name, catalog)
    }

    fn catalog_names(&self) -> Vec<String> {
        let mut names = self.host.catalog_names();
        let snapshot = self.catalog.store.snapshot_now();
        let projects = self.catalog.projects(&snapshot).into_iter();
        names.extend(
            projects.filter(|project| self.host.catalog(project).is_none()).map(str::to_owned),
        );
        names
    }

    fn catalog(&self, name: &str) -> Option<Arc<dyn CatalogProvider>> {
        self.host.catalog(name).or_else(|| {
            let snapshot = self.catalog.store.snapshot_now();
            let project = Project { catalog: self.catalog.clone(), project: name.to_owned() };
            self.catalog.projects(&snapshot).contains(name).then(|| Arc::new(project) as _)
        })
    }
}

#[derive(Debug)]
struct Project {
    catalog: Catalog,
    project: String,
}

impl CatalogProvider for Project {
    fn schema_names(&self) -> Vec<String> {
        self.catalog.region_qualifiers(&self.catalog.store.snapshot_now(), &self.project)
    }

    /// Answers for any region, so that [`SchemaProvider::table`] can say what is wrong with it.
    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        let region = name.to_ascii_lowercase().strip_prefix(region::PREFIX)?.to_owned();
        let place = Some((self.project.clone(), region));
        Some(Arc::new(Schema { catalog: self.catalog.clone(), place }))
    }
}

#[derive(Debug)]
struct Schema {
    catalog: Catalog,
    /// The project and the region, or `None` for the archive.
    place: Option<(String, String)>,
}

#[async_trait]
impl SchemaProvider for Schema {
    fn table_names(&self) -> Vec<String> {
        match self.place {
            Some(_) => Served::all().map(|view| view.name().to_ascii_lowercase()).collect(),
            None => archive_names().collect(),
        }
    }

    async fn table(&self, name: &str) -> DataFusionResult<Option<Arc<dyn TableProvider>>> {
        Ok(Some(match &self.place {
            Some((project, region)) => {
                self.catalog.table(Some(project), Some(region), name).await?
            }
            None => self.catalog.archive_table(name)?,
        }))
    }

    async fn table_type(&self, name: &str) -> DataFusionResult<Option<TableType>> {
        Ok(self.table_exist(name).then_some(TableType::View))
    }

    fn table_exist(&self, name: &str) -> bool {
        match self.place {
            Some(_) => Served::named(name).is_ok(),
            None => archive_names().any(|own| own.eq_ignore_ascii_case(name)),
        }
    }
}
