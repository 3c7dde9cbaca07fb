//! What is worked out from the stored views when it is asked for.

mod levels;
mod reference;
mod timeline;

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::catalog::{MemTable, TableProvider};

pub(crate) use self::timeline::TimelineTable;
use crate::error::Result;
use crate::views::Column;

/// A table of the schema `slotlog` that is not stored.
pub(crate) struct Table {
    pub name: &'static str,
    meaning: &'static str,
    columns: &'static [Column],
    rows: fn() -> Result<RecordBatch>,
}

pub(crate) static TABLES: &[&Table] = &[&reference::VIEWS, &reference::COLUMNS];

impl Table {
    pub(crate) fn open(&self) -> Result<Arc<dyn TableProvider>> {
        let rows = (self.rows)()?;
        Ok(Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows]])?))
    }
}
