//! What a scan computes, in terms of the slots of a [`RunBatch`].

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, RecordBatchOptions, StructArray};
use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer};
use datafusion::arrow::compute::prep_null_mask_filter;
use datafusion::arrow::datatypes::{Fields, SchemaRef};
use datafusion::common::cast::as_boolean_array;
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{Column, IsNullExpr};

use super::runs::RunBatch;
use crate::views::Layout;

/// Something that a scan can compute for each row.
#[derive(Debug, Clone)]
pub(in crate::provider) enum Value {
    /// A slot that has a value for each run.
    Setting(usize),
    /// A slot that has a value for each row.
    Step(usize),
    Struct {
        present: usize,
        fields: Fields,
        values: Vec<Value>,
    },
    Formula(Arc<Formula>),
}

/// An expression over other values.
#[derive(Debug)]
pub(in crate::provider) struct Formula {
    pub expr: Arc<dyn PhysicalExpr>,
    pub inputs: Vec<Value>,
    /// A field for each input.
    pub schema: SchemaRef,
}

impl Formula {
    pub(super) fn evaluate(&self, inputs: Vec<ArrayRef>, rows: usize) -> Result<ArrayRef> {
        self.expr.evaluate(&record_batch(&self.schema, inputs, rows)?)?.into_array(rows)
    }
}

impl Value {
    pub(super) fn leaf(layout: &Layout, leaf: usize) -> Self {
        match layout.is_setting(leaf) {
            true => Self::Setting(leaf),
            false => Self::Step(leaf),
        }
    }

    /// The slot, if the value is nothing more.
    pub(in crate::provider) fn as_slot(&self) -> Option<usize> {
        match self {
            Self::Setting(slot) | Self::Step(slot) => Some(*slot),
            _ => None,
        }
    }

    /// Whether the value is `slot IS NULL`.
    pub(super) fn is_null_test_of(&self, slot: usize) -> bool {
        let Self::Formula(formula) = self else {
            return false;
        };
        formula.expr.downcast_ref::<IsNullExpr>().is_some_and(|test| test.arg().is::<Column>())
            && formula.inputs[0].as_slot() == Some(slot)
    }

    pub(super) fn field(&self, name: &str) -> Option<&Self> {
        match self {
            Self::Struct { fields, values, .. } => Some(&values[fields.find(name)?.0]),
            _ => None,
        }
    }

    fn inputs(&self) -> &[Self] {
        match self {
            Self::Setting(_) | Self::Step(_) => &[],
            Self::Struct { values, .. } => values,
            Self::Formula(formula) => &formula.inputs,
        }
    }

    /// The slots that some values are computed from.
    pub(in crate::provider) fn slots<'a>(
        values: impl IntoIterator<Item = &'a Self>,
    ) -> BTreeSet<usize> {
        let mut slots = BTreeSet::new();
        let mut pending = Vec::from_iter(values);
        while let Some(value) = pending.pop() {
            if let Self::Setting(slot) | Self::Step(slot) | Self::Struct { present: slot, .. } =
                value
            {
                slots.insert(*slot);
            }
            pending.extend(value.inputs());
        }
        slots
    }

    /// Whether all rows of a run have the same value.
    pub(in crate::provider) fn is_per_run(&self) -> bool {
        !matches!(self, Self::Step(_)) && self.inputs().iter().all(Self::is_per_run)
    }

    /// The value for each run. It must be [`Self::is_per_run`].
    pub(in crate::provider) fn for_runs(&self, batch: &RunBatch) -> Result<ArrayRef> {
        self.compute(batch, batch.lengths.len(), &|input| input.for_runs(batch))
    }

    /// The value for each row.
    pub(in crate::provider) fn for_rows(&self, batch: &RunBatch) -> Result<ArrayRef> {
        match self.is_per_run() {
            true => batch.expand(&self.for_runs(batch)?),
            false => self.compute(batch, batch.rows, &|input| input.for_rows(batch)),
        }
    }

    /// The value for each run if it is [`Self::is_per_run`], and otherwise for each row.
    pub(super) fn unexpanded(&self, batch: &RunBatch) -> Result<ArrayRef> {
        if self.is_per_run() { self.for_runs(batch) } else { self.for_rows(batch) }
    }

    fn compute(
        &self,
        batch: &RunBatch,
        length: usize,
        input: &dyn Fn(&Self) -> Result<ArrayRef>,
    ) -> Result<ArrayRef> {
        let inputs = self.inputs().iter().map(input).collect::<Result<Vec<_>>>()?;
        match self {
            Self::Setting(slot) => RunBatch::slot(&batch.settings, *slot),
            Self::Step(slot) => RunBatch::slot(&batch.steps, *slot),
            Self::Struct { present, fields, .. } => {
                let nulls = NullBuffer::new(passed(&input(&Self::Setting(*present))?)?);
                let nulls = Some(nulls).filter(|nulls| nulls.null_count() > 0);
                Ok(Arc::new(StructArray::try_new(fields.clone(), inputs, nulls)?))
            }
            Self::Formula(formula) => formula.evaluate(inputs, length),
        }
    }
}

/// A batch that may have rows but no columns.
pub(crate) fn record_batch(
    schema: &SchemaRef,
    columns: Vec<ArrayRef>,
    rows: usize,
) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options)?)
}

/// Where a filter's result is true, rather than false or NULL.
pub(crate) fn passed(result: &ArrayRef) -> Result<BooleanBuffer> {
    if result.data_type().is_null() {
        return Ok(BooleanBuffer::new_unset(result.len()));
    }
    let result = as_boolean_array(result)?;
    Ok(match result.null_count() {
        0 => result.values().clone(),
        _ => prep_null_mask_filter(result).into_parts().0,
    })
}
