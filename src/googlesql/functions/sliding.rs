//! An aggregate over a sliding frame, computed anew for each row.
//!
//! DataFusion slides by subtracting the rows that leave, which some functions cannot do at all and
//! floats cannot do exactly.

use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::compute::concat;
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::{ScalarValue, internal_err};
use datafusion::error::Result;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature};
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};

pub(super) fn recomputed(inner: Arc<AggregateUDF>) -> Arc<AggregateUDF> {
    Arc::new(AggregateUDF::new_from_impl(Recomputed {
        name: format!("recomputed_{}", inner.name()),
        inner,
    }))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Recomputed {
    name: String,
    inner: Arc<AggregateUDF>,
}

impl AggregateUDFImpl for Recomputed {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        self.inner.signature()
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.inner.return_type(arguments)
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let inner = AggregateExprBuilder::new(Arc::clone(&self.inner), args.exprs.to_vec());
        let inner = inner
            .schema(Arc::new(Schema::clone(args.schema)))
            .alias(args.name)
            .with_distinct(args.is_distinct)
            .build()?;
        Ok(Box::new(Frame { inner, columns: Vec::new() }))
    }
}

#[derive(Debug)]
struct Frame {
    inner: AggregateFunctionExpr,
    /// The arguments of the rows in the frame.
    columns: Vec<ArrayRef>,
}

impl Accumulator for Frame {
    fn update_batch(&mut self, entering: &[ArrayRef]) -> Result<()> {
        self.columns = match self.columns.is_empty() {
            true => entering.to_vec(),
            false => self
                .columns
                .iter()
                .zip(entering)
                .map(|(held, entering)| concat(&[held, entering]))
                .collect::<Result<_, _>>()?,
        };
        Ok(())
    }

    fn retract_batch(&mut self, leaving: &[ArrayRef]) -> Result<()> {
        for (held, leaving) in self.columns.iter_mut().zip(leaving) {
            *held = held.slice(leaving.len(), held.len() - leaving.len());
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let mut accumulator = self.inner.create_accumulator()?;
        if !self.columns.is_empty() {
            accumulator.update_batch(&self.columns)?;
        }
        accumulator.evaluate()
    }

    fn size(&self) -> usize {
        size_of_val(self)
            + self.columns.iter().map(|column| column.get_array_memory_size()).sum::<usize>()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        internal_err!("a window is never computed in parts")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        internal_err!("a window is never computed in parts")
    }
}
