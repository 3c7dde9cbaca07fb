//! FIRST_VALUE, LAST_VALUE and NTH_VALUE with IGNORE NULLS.
//!
//! DataFusion's search the whole frame for each row, which takes quadratic time where a value is
//! carried forward or back through a history. These keep the frame's values as it moves.

use std::collections::VecDeque;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{ScalarValue, internal_err};
use datafusion::error::Result;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility,
};

/// Which of a frame's values is wanted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Place {
    /// Counted from 1.
    Nth(usize),
    Last,
}

pub(super) fn value_at(place: Place) -> Arc<AggregateUDF> {
    let (name, signature) =
        (format!("PRESENT[{place:?}]"), Signature::any(1, Volatility::Immutable));
    Arc::new(AggregateUDF::new_from_impl(Present { name, signature, place }))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Present {
    name: String,
    signature: Signature,
    place: Place,
}

impl Present {
    fn frame(&self, args: &AccumulatorArgs, slides: bool) -> Result<Box<dyn Accumulator>> {
        let none = ScalarValue::try_new_null(args.return_type())?;
        Ok(Box::new(Frame { place: self.place, slides, values: VecDeque::new(), none }))
    }
}

impl AggregateUDFImpl for Present {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.frame(&args, false)
    }

    fn create_sliding_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.frame(&args, true)
    }
}

#[derive(Debug)]
struct Frame {
    place: Place,
    /// Whether rows leave it. If none does, only the value that is wanted need be kept.
    slides: bool,
    values: VecDeque<ScalarValue>,
    none: ScalarValue,
}

impl Accumulator for Frame {
    fn update_batch(&mut self, entering: &[ArrayRef]) -> Result<()> {
        for row in (0..entering[0].len()).filter(|&row| entering[0].is_valid(row)) {
            match self.place {
                _ if self.slides => {}
                Place::Nth(place) if self.values.len() >= place => break,
                Place::Nth(_) => {}
                Place::Last => self.values.clear(),
            }
            self.values.push_back(ScalarValue::try_from_array(&entering[0], row)?);
        }
        Ok(())
    }

    fn retract_batch(&mut self, leaving: &[ArrayRef]) -> Result<()> {
        self.values.drain(..(leaving[0].len() - leaving[0].null_count()).min(self.values.len()));
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        self.slides
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let value = match self.place {
            Place::Nth(place) => self.values.get(place - 1),
            Place::Last => self.values.back(),
        };
        Ok(value.unwrap_or(&self.none).clone())
    }

    fn size(&self) -> usize {
        size_of_val(self) + ScalarValue::size_of_vec_deque(&self.values)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        internal_err!("a window is never computed in parts")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        internal_err!("a window is never computed in parts")
    }
}
