//! The one `ScalarUDFImpl` behind all of our scalar functions.

use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, TimestampMicrosecondArray, new_empty_array, new_null_array,
};
use datafusion::arrow::compute::concat;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{ScalarValue, exec_err};
use datafusion::error::Result;
use datafusion::logical_expr::sort_properties::{ExprProperties, SortProperties};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDFImpl, Signature, TypeSignature, Volatility,
};

use super::time;

/// The arguments for some rows.
#[derive(Debug, Clone)]
pub(super) struct Args {
    /// Each has a value for each row, or one for all of them.
    pub arrays: Vec<ArrayRef>,
    pub rows: usize,
}

impl Args {
    pub(super) fn is_constant(&self, index: usize) -> bool {
        self.arrays[index].len() == 1
    }

    /// An argument with a value for each row.
    pub(super) fn full(&self, index: usize) -> Result<ArrayRef> {
        let array = &self.arrays[index];
        match array.len() == self.rows {
            true => Ok(Arc::clone(array)),
            false => ScalarValue::try_from_array(array, 0)?.to_array_of_size(self.rows),
        }
    }

    pub(super) fn all_full(&self) -> Result<Vec<ArrayRef>> {
        (0..self.arrays.len()).map(|index| self.full(index)).collect()
    }

    fn slice(&self, offset: usize, rows: usize) -> Self {
        let slice = |array: &ArrayRef| {
            if array.len() == 1 { Arc::clone(array) } else { array.slice(offset, rows) }
        };
        Self { arrays: self.arrays.iter().map(slice).collect(), rows }
    }
}

pub(super) type Body = Arc<dyn Fn(&Args) -> Result<ArrayRef> + Send + Sync>;

pub(super) struct Kernel {
    /// With the types of the arguments and the result, it must decide what `body` does.
    name: String,
    returns: DataType,
    signature: Signature,
    body: Body,
    traits: Traits,
}

impl Kernel {
    pub(super) fn new(name: String, returns: DataType, body: Body, traits: Traits) -> Self {
        let signature = Signature::one_of(
            vec![TypeSignature::VariadicAny, TypeSignature::Nullary],
            traits.volatility,
        );
        Self {
            name: if traits.safe { format!("SAFE.{name}") } else { name },
            returns,
            signature,
            body,
            traits,
        }
    }

    /// The kernel that an expression calls, and its arguments.
    fn called_by(expr: &Expr) -> Option<(&Self, &[Expr])> {
        let Expr::ScalarFunction(call) = expr else {
            return None;
        };
        Some((call.func.inner().downcast_ref()?, &call.args))
    }

    fn run(&self, args: &Args) -> Result<ArrayRef> {
        match (self.body)(args) {
            Err(_) if self.traits.safe && args.rows == 1 => Ok(new_null_array(&self.returns, 1)),
            // Halving finds the rows that fail, and keeps the others in large batches.
            Err(_) if self.traits.safe => {
                let half = args.rows / 2;
                Ok(concat(&[
                    &self.run(&args.slice(0, half))?,
                    &self.run(&args.slice(half, args.rows - half))?,
                ])?)
            }
            result => result,
        }
    }

    /// The first time for which the result is `reached`, unless that lies near an end of the range.
    fn first_time(&self, rest: &[ArrayRef], reached: impl Fn(&ScalarValue) -> bool) -> Option<i64> {
        let at = |time: i64| {
            let times: ArrayRef =
                Arc::new(TimestampMicrosecondArray::from(vec![time]).with_timezone("UTC"));
            let arrays = std::iter::once(times).chain(rest.iter().cloned()).collect();
            let result =
                ScalarValue::try_from_array(&(self.body)(&Args { arrays, rows: 1 }).ok()?, 0)
                    .ok()?;
            (!result.is_null()).then(|| reached(&result))
        };
        let century = 36_525 * time::DAY;
        let (mut before, mut after) = (time::RANGE.start() + century, time::RANGE.end() - century);
        if at(before)? || !at(after)? {
            return None;
        }
        while after - before > 1 {
            let middle = before.midpoint(after);
            if at(middle)? { after = middle } else { before = middle }
        }
        Some(after)
    }
}

/// How a kernel behaves, beyond what it computes.
#[derive(Debug, Clone, Copy)]
pub(super) struct Traits {
    /// Whether a row that fails gives NULL.
    pub safe: bool,
    /// Whether it fails on ordinary values, as division does on zero.
    pub partial: bool,
    /// Whether a later TIMESTAMP, as the first argument, never gives a lesser result.
    pub monotone: bool,
    pub volatility: Volatility,
}

impl Default for Traits {
    fn default() -> Self {
        Self { safe: false, partial: false, monotone: false, volatility: Volatility::Immutable }
    }
}

/// Whether an expression fails on some ordinary values, or on a constant, which is otherwise folded.
pub(in crate::googlesql) fn may_fail(expr: &Expr) -> bool {
    let fails = |(kernel, args): (&Kernel, &[Expr])| {
        !kernel.traits.safe
            && (kernel.traits.partial || args.iter().all(|arg| arg.as_literal().is_some()))
    };
    expr.exists(|part| Ok(Kernel::called_by(part).is_some_and(fails))).unwrap_or(true)
}

/// If `call` is a monotone function of a time: the time, and the range of it that gives `value`.
pub(in crate::googlesql) fn time_range(
    call: &Expr,
    value: &ScalarValue,
) -> Option<(Expr, Range<i64>)> {
    let (kernel, args) = Kernel::called_by(call)
        .filter(|(kernel, _)| kernel.traits.monotone && !kernel.traits.safe && !value.is_null())?;
    let rest = args[1..]
        .iter()
        .map(|arg| arg.as_literal()?.to_array().ok())
        .collect::<Option<Vec<_>>>()?;
    let start = kernel.first_time(&rest, |result| result >= value)?;
    Some((args[0].clone(), start..kernel.first_time(&rest, |result| result > value)?))
}

impl ScalarUDFImpl for Kernel {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.returns.clone())
    }

    fn output_ordering(&self, args: &[ExprProperties]) -> Result<SortProperties> {
        let is_constant = |arg: &ExprProperties| arg.sort_properties == SortProperties::Singleton;
        Ok(match args {
            [time, rest @ ..]
                if self.traits.monotone && !self.traits.safe && rest.iter().all(is_constant) =>
            {
                time.sort_properties
            }
            _ => SortProperties::Unordered,
        })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        // With no rows there is nothing to fail on, constants included.
        if call.number_rows == 0 {
            return Ok(ColumnarValue::Array(new_empty_array(&self.returns)));
        }
        // The optimizer tries a predicate on untyped NULLs, and takes an error for "unknown".
        if call.args.iter().any(|arg| arg.data_type().is_null()) {
            return exec_err!("{} needs arguments that have types", self.name);
        }
        let constant = self.signature.volatility != Volatility::Volatile
            && call.args.iter().all(|arg| matches!(arg, ColumnarValue::Scalar(_)));
        let arrays = call.args.into_iter().map(|arg| arg.into_array(1)).collect::<Result<_>>()?;
        let result =
            self.run(&Args { arrays, rows: if constant { 1 } else { call.number_rows } })?;
        Ok(match constant {
            true => ColumnarValue::Scalar(ScalarValue::try_from_array(&result, 0)?),
            false => ColumnarValue::Array(result),
        })
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.returns == other.returns
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl std::fmt::Debug for Kernel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}
