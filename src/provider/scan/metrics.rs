//! What a scan skipped and what it read, for EXPLAIN ANALYZE.

use datafusion::physical_plan::metrics::{
    Count, ExecutionPlanMetricsSet, MetricBuilder, MetricType,
};

use super::{Part, Scan};

#[derive(Debug, Clone)]
pub(in crate::provider) struct ScanMetrics {
    /// Outside the window, or expired.
    pub(super) skipped_by_time: Count,
    /// In runs whose settings or bounds fail a filter.
    pub(super) skipped_by_run: Count,
    /// Decoded from Parquet, as opposed to found in the cache.
    pub(super) decoded: Count,
}

impl ScanMetrics {
    pub(in crate::provider) fn new(
        metrics: &ExecutionPlanMetricsSet,
        partition: usize,
        scan: &Scan,
    ) -> Self {
        let counter = |name| {
            MetricBuilder::new(metrics).with_type(MetricType::Summary).counter(name, partition)
        };
        let (in_scope, skipped_by_name) =
            (counter("rows_in_scope"), counter("rows_skipped_by_name"));
        let this = Self {
            skipped_by_time: counter("rows_skipped_by_time"),
            skipped_by_run: counter("rows_skipped_by_run"),
            decoded: counter("rows_decoded"),
        };
        // What planning skipped belongs to no partition, so the first reports it.
        if partition == 0 {
            in_scope.add(scan.rows_in_scope);
            skipped_by_name.add(scan.rows_in_scope - scan.rows_in_series);
            this.skipped_by_time
                .add(scan.rows_in_series - scan.parts.iter().map(Part::rows).sum::<usize>());
        }
        this
    }

    /// For reading on behalf of the scan, which skips none of the scan's own rows.
    pub(super) fn only_decoded(&self) -> Self {
        let decoded = self.decoded.clone();
        Self { skipped_by_time: Count::new(), skipped_by_run: Count::new(), decoded }
    }
}
