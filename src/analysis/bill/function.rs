//! The table function `slotlog_bill(from, to [, by])`.

use std::sync::Arc;

use async_trait::async_trait;
use chrono::DateTime;
use datafusion::arrow::datatypes::{DataType, Date32Type, SchemaRef, TimeUnit};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::calendar::{midnight, parse_billing_time};
use super::{Bill, Prices, lines};
use crate::analysis::query::Queries;
use crate::analysis::table::scan_of;
use crate::error::{Error, Result};
use crate::provider::Catalog;

pub(crate) const BILL_FUNCTION: &str = "slotlog_bill";

pub(crate) fn bill_table(
    catalog: &Catalog,
    prices: &Prices,
    arguments: &[ScalarValue],
) -> Result<Arc<dyn TableProvider>> {
    let wrong = || {
        Error::Invalid(format!(
            "{BILL_FUNCTION} takes two dates or times and, if you like, 'day', 'month', 'reservation' or 'consumer'"
        ))
    };
    let time = |argument: &ScalarValue| match (argument, argument.try_as_str()) {
        (_, Some(text)) => parse_billing_time(text?),
        (ScalarValue::Date32(days), _) => midnight(Date32Type::to_naive_date_opt((*days)?)?),
        _ if matches!(argument.data_type(), DataType::Timestamp(..)) => {
            match argument
                .cast_to(&DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())))
                .ok()?
            {
                ScalarValue::TimestampMicrosecond(micros, _) => {
                    DateTime::from_timestamp_micros(micros?)
                }
                _ => None,
            }
        }
        _ => None,
    };
    let ([from, to], by) = match arguments {
        [from, to] => ([from, to], Default::default()),
        [from, to, by] => ([from, to], by.try_as_str().flatten().ok_or_else(wrong)?.parse()?),
        _ => return Err(wrong()),
    };
    let bill = Bill::new(time(from).ok_or_else(wrong)?, time(to).ok_or_else(wrong)?)?;
    Ok(Arc::new(BillTable {
        catalog: catalog.clone(),
        bill: bill.by(by).with_prices(prices.clone()),
    }))
}

#[derive(Debug)]
struct BillTable {
    catalog: Catalog,
    bill: Bill,
}

#[async_trait]
impl TableProvider for BillTable {
    fn schema(&self) -> SchemaRef {
        self.bill.by.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> datafusion::error::Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        let queries = Queries::within(&self.catalog.narrowed_by(filters), session).await?;
        scan_of(
            lines::to_batch(&self.bill.lines(&queries).await?, self.bill.by)?,
            session,
            projection,
        )
        .await
    }
}
