//! What a scan tells the planner: its partitions, its order and its statistics.
//!
//! The planner trusts these, so each is worked out from the very blocks that will be read.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{
    AcrossPartitions, ConstExpr, EquivalenceProperties, PhysicalExpr, PhysicalSortExpr,
};

use super::{Part, Scan, Value};
use crate::store::BlockRef;
use crate::views::{PROJECT, REGION, timestamp};

/// The name comes first because queries partition and sort by it alone.
pub(super) fn series_key(block: &BlockRef) -> [&str; 3] {
    [&block.series.name, &block.series.project, &block.series.region]
}

impl Scan {
    /// The leaves of [`series_key`].
    pub(in crate::provider) fn series_leaves(&self) -> [usize; 3] {
        [self.view.key, PROJECT, REGION].map(|name| self.view.layout().leaf(name))
    }

    /// Whether each object's rows are a series, and in time order.
    pub(super) fn is_sorted(&self) -> bool {
        self.view.series_key().is_some()
    }

    /// The key of each series that is read, in order.
    pub(in crate::provider) fn series_keys(&self) -> Vec<[&str; 3]> {
        let series = self.parts.chunk_by(|a, b| a.series == b.series);
        series.map(|parts| series_key(&parts[0].block)).collect()
    }

    pub(super) fn series_count(&self) -> usize {
        self.parts.last().map_or(0, |last| last.series as usize + 1)
    }

    /// The slot after the leaves, which has the number of each run's series.
    pub(super) fn series_slot(&self) -> usize {
        self.view.layout().leaves.len()
    }

    /// A guess at how many of a part's rows are in the window.
    pub(super) fn rows_in_window(&self, part: &Part) -> usize {
        let (first, last) = (part.block.first_time, part.block.last_time);
        let inside = self.window.last.min(last) - self.window.first.max(first) + 1;
        (part.rows() as f64 * inside as f64 / (last - first + 1) as f64).ceil() as usize
    }

    /// Consecutive ranges of parts, with about as many rows in each.
    pub(super) fn partitions(&self, of_whole_series: bool) -> Vec<Range<usize>> {
        let total: usize = self.parts.iter().map(|part| self.rows_in_window(part)).sum();
        let count = (total / self.rows_per_partition).clamp(1, self.target_partitions.max(1));
        let (mut partitions, mut start, mut rows) = (Vec::new(), 0, 0);
        for (index, part) in self.parts.iter().enumerate() {
            let may_cut =
                index > 0 && !(of_whole_series && self.parts[index - 1].series == part.series);
            if may_cut && rows * count >= total * (partitions.len() + 1) {
                partitions.push(start..index);
                start = index;
            }
            rows += self.rows_in_window(part);
        }
        partitions.push(start..self.parts.len());
        partitions
    }

    /// For reading so few rows that a second thread would not help.
    pub(super) fn one_partition(&self) -> Vec<Range<usize>> {
        std::iter::once(0..self.parts.len()).collect()
    }

    /// The orders and the constants of `outputs` within any partition.
    pub(super) fn equivalences(
        &self,
        outputs: &[Value],
        schema: &SchemaRef,
        reversed: bool,
    ) -> Result<EquivalenceProperties> {
        if !self.is_sorted() {
            return Ok(EquivalenceProperties::new(Arc::clone(schema)));
        }
        let column = |leaf: usize| -> Option<Arc<dyn PhysicalExpr>> {
            let index = outputs.iter().position(|output| output.as_slot() == Some(leaf))?;
            Some(Arc::new(Column::new(schema.field(index).name(), index)))
        };
        let (keys, leaves) = (self.series_keys(), self.series_leaves());
        let is_constant = |level: &usize| keys.iter().all(|key| key[*level] == keys[0][*level]);
        let (constant, varying): (Vec<usize>, Vec<usize>) =
            (0..leaves.len()).partition(is_constant);

        let mut properties = EquivalenceProperties::new(Arc::clone(schema));
        let constants = constant.iter().filter_map(|&level| column(leaves[level]));
        properties.add_constants(
            constants.map(|column| ConstExpr::new(column, AcrossPartitions::Uniform(None))),
        )?;

        // Rows are in time order within any prefix of the key that tells these series apart.
        let options = SortOptions { descending: reversed, nulls_first: !reversed };
        for prefix in (0..=varying.len()).map(|length| &varying[..length]) {
            if keys
                .windows(2)
                .all(|pair| prefix.iter().any(|&level| pair[0][level] != pair[1][level]))
            {
                let order =
                    prefix.iter().map(|&level| leaves[level]).chain([self.view.layout().time]);
                properties.add_ordering(
                    order.map_while(column).map(|column| PhysicalSortExpr::new(column, options)),
                );
            }
        }
        Ok(properties)
    }

    pub(super) fn statistics(
        &self,
        parts: Range<usize>,
        outputs: &[Value],
        schema: &SchemaRef,
    ) -> Statistics {
        let parts = &self.parts[parts];
        let filters = self.run_filters.len() + self.row_filters.len();
        let all_pass = filters == 0
            && parts
                .iter()
                .all(|part| self.window.covers(part.block.first_time, part.block.last_time));
        let rows: usize = parts.iter().map(|part| self.rows_in_window(part)).sum();

        let mut statistics = Statistics::new_unknown(schema);
        statistics.num_rows = match all_pass {
            true => Precision::Exact(parts.iter().map(Part::rows).sum()),
            false => Precision::Inexact(rows.div_ceil(1 << filters.min(8))),
        };
        let bound = |time: Option<i64>| match time.map(|time| timestamp(Some(time))) {
            None => Precision::Absent,
            Some(time)
                if all_pass && parts.iter().all(|part| part.first_row == part.block.rows.start) =>
            {
                Precision::Exact(time)
            }
            Some(time) => Precision::Inexact(time),
        };
        for ((output, field), column) in
            outputs.iter().zip(schema.fields()).zip(&mut statistics.column_statistics)
        {
            if !field.is_nullable() {
                column.null_count = Precision::Exact(0);
            }
            if output.as_slot() == Some(self.view.layout().time) {
                column.min_value = bound(
                    parts.iter().map(|part| part.block.first_time.max(self.window.first)).min(),
                );
                column.max_value = bound(
                    parts.iter().map(|part| part.block.last_time.min(self.window.last)).max(),
                );
            }
        }
        statistics
    }
}
