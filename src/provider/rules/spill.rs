//! Turns a hash join that might not fit in memory into a merge join, which can spill.

use std::sync::Arc;

use datafusion::arrow::compute::SortOptions;
use datafusion::error::Result;
use datafusion::physical_plan::joins::{HashJoinExec, SortMergeJoinExec};
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};

use super::Plan;

/// A generous guess at what a value takes, and at a row's share of the hash table.
const BYTES_PER_VALUE: usize = 32;

pub(super) fn merge_large_join(plan: &Plan, largest_table: usize) -> Result<Option<Plan>> {
    let Some(join) = plan.downcast_ref::<HashJoinExec>() else {
        return Ok(None);
    };
    for input in [join.left(), join.right()] {
        let statistics =
            StatisticsContext::new().compute(input.as_ref(), &StatisticsArgs::new())?;
        let row_bytes = BYTES_PER_VALUE * (input.schema().flattened_fields().len() + 1);
        if statistics.num_rows.get_value().is_some_and(|&rows| rows <= largest_table / row_bytes) {
            return Ok(None);
        }
    }
    if join.contains_projection() || join.null_aware {
        return Ok(None);
    }
    Ok(Some(Arc::new(SortMergeJoinExec::try_new(
        Arc::clone(join.left()),
        Arc::clone(join.right()),
        join.on().to_vec(),
        join.filter().cloned(),
        *join.join_type(),
        vec![SortOptions::default(); join.on().len()],
        join.null_equality(),
    )?)))
}
