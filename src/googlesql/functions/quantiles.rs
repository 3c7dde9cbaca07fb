//! Percentiles, computed exactly.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, UInt64Array, new_empty_array};
use datafusion::arrow::compute::{concat, partition, sort, take};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Float64Type};
use datafusion::common::ScalarValue;
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility,
};

use super::aggregate::Aggregation;
use super::compare::group_key;
use crate::googlesql::limits;
use crate::googlesql::mistake::{Planned, refuse};
use crate::googlesql::typed::Typed;

/// APPROX_QUANTILES.
pub(super) fn approximate(call: Aggregation) -> Planned<Typed> {
    match call.args[1].clone().count()? {
        parts @ 1..limits::ARRAY_LENGTH => build(call, Wanted::Boundaries(parts)),
        parts => refuse!("APPROX_QUANTILES cannot give {parts} quantiles"),
    }
}

/// PERCENTILE_CONT or PERCENTILE_DISC.
pub(super) fn percentile(call: Aggregation, continuous: bool) -> Planned<Typed> {
    let ScalarValue::Float64(Some(fraction @ 0.0..=1.0)) = call.args[1].constant()? else {
        refuse!("The percentile must be a constant from 0 to 1");
    };
    if call.over.as_ref().is_some_and(|over| !over.order.is_empty()) {
        refuse!("The window of {} cannot have an ORDER BY", call.name);
    }
    build(
        call,
        if continuous {
            Wanted::Between(fraction.to_bits())
        } else {
            Wanted::At(fraction.to_bits())
        },
    )
}

fn build(mut call: Aggregation, wanted: Wanted) -> Planned<Typed> {
    let kind = call.args[0].kind.clone();
    if !kind.is_orderable() {
        refuse!("{} is not supported for {kind}", call.name);
    }
    let returns = if matches!(wanted, Wanted::Boundaries(_)) { kind.array() } else { kind };
    let filter = (call.ignore_nulls != Some(false)).then(|| call.arg().is_not_null());
    let distinct = std::mem::take(&mut call.distinct);
    let function = Quantiles {
        name: format!("{}[{wanted:?}{}]", call.name, if distinct { ", DISTINCT" } else { "" }),
        signature: Signature::any(1, Volatility::Immutable),
        returns: returns.to_arrow(),
        wanted,
        distinct,
    };
    let function = Arc::new(AggregateUDF::new_from_impl(function));
    Ok(Typed::new(
        call.apply(function, vec![group_key(call.args[0].clone())?.expr], filter),
        returns,
    ))
}

/// Fractions are held as their bits, so that this can be hashed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Wanted {
    /// The values that divide the rest into this many parts, with the least and the greatest.
    Boundaries(usize),
    /// The first value that this fraction of all are no greater than.
    At(u64),
    /// The point this far from the least to the greatest, between two values if need be.
    Between(u64),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Quantiles {
    name: String,
    signature: Signature,
    returns: DataType,
    wanted: Wanted,
    distinct: bool,
}

impl AggregateUDFImpl for Quantiles {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.returns.clone())
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let values = DataType::new_list(args.input_fields[0].data_type().clone(), true);
        Ok(vec![Field::new(format!("{}[values]", args.name), values, true).into()])
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let chunks = vec![new_empty_array(args.expr_fields[0].data_type())];
        Ok(Box::new(Gathered { function: self.clone(), chunks, bytes: 0 }))
    }
}

#[derive(Debug)]
struct Gathered {
    function: Quantiles,
    chunks: Vec<ArrayRef>,
    bytes: usize,
}

impl Gathered {
    fn values(&self) -> Result<ArrayRef> {
        Ok(concat(&Vec::from_iter(self.chunks.iter().map(AsRef::as_ref)))?)
    }
}

impl Accumulator for Gathered {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.bytes += values[0].to_data().get_slice_memory_size()?;
        self.chunks.push(Arc::clone(&values[0]));
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        states[0]
            .as_list::<i32>()
            .iter()
            .flatten()
            .try_for_each(|values| self.update_batch(&[values]))
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![SingleRowListArrayBuilder::new(self.values()?).build_list_scalar()])
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.bytes
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let mut sorted = sort(&self.values()?, None)?;
        if sorted.is_empty() {
            return ScalarValue::try_new_null(&self.function.returns);
        } else if self.function.distinct {
            let firsts = partition(std::slice::from_ref(&sorted))?
                .ranges()
                .into_iter()
                .map(|equal| equal.start as u64);
            sorted = take(&sorted, &UInt64Array::from_iter_values(firsts), None)?;
        }
        let count = sorted.len();
        match self.function.wanted {
            Wanted::Boundaries(parts) => {
                let places =
                    (0..=parts).map(|part| (part * count).div_ceil(parts).saturating_sub(1) as u64);
                Ok(SingleRowListArrayBuilder::new(take(
                    &sorted,
                    &UInt64Array::from_iter_values(places),
                    None,
                )?)
                .build_list_scalar())
            }
            Wanted::At(fraction) => {
                let (whole, rest) = scale(f64::from_bits(fraction), count);
                ScalarValue::try_from_array(
                    &sorted,
                    (whole + usize::from(rest > 0.0)).saturating_sub(1),
                )
            }
            Wanted::Between(fraction) => {
                let (lower, weight) = scale(f64::from_bits(fraction), count - 1);
                let value = |place: usize| {
                    sorted
                        .is_valid(place)
                        .then(|| sorted.as_primitive::<Float64Type>().value(place))
                };
                Ok(match (value(lower), value(lower + usize::from(weight > 0.0))) {
                    (Some(lower), Some(upper)) if lower != upper => {
                        Some(lower * (1.0 - weight) + upper * weight)
                    }
                    (_, upper) => upper,
                }
                .into())
            }
        }
    }
}

/// The whole part of `fraction * count` and the rest, as if the product were not rounded.
fn scale(fraction: f64, count: usize) -> (usize, f64) {
    let whole = (fraction * count as f64).floor();
    match fraction.mul_add(count as f64, -whole) {
        rest if rest < 0.0 => (whole as usize - 1, rest + 1.0),
        rest => (whole as usize, rest),
    }
}
