//! A call of a scalar function, and the ways to turn it into an expression.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, PrimitiveArray};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::datatypes::{ArrowPrimitiveType, DataType, Float64Type};
use datafusion::common::exec_err;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ScalarUDF, Volatility};

use super::datum::{Datum, to_array};
use super::kernel::{Args, Kernel, Traits};
use super::time::Part;
use crate::googlesql::limits;
use crate::googlesql::mistake::Planned;
use crate::googlesql::typed::Typed;
use crate::googlesql::types::Type;

/// The arguments have the types of the signature that matched.
#[derive(Debug)]
pub(in crate::googlesql) struct Call {
    pub(super) name: String,
    pub(super) args: Vec<Typed>,
    /// The date part, for a function that takes one.
    pub(super) part: Part,
    /// When the statement began, in microseconds.
    pub(super) now: i64,
    pub(super) traits: Traits,
}

impl Call {
    pub(in crate::googlesql) fn new(name: impl Into<String>, args: impl Into<Vec<Typed>>) -> Self {
        Self {
            name: name.into(),
            args: args.into(),
            part: Part::Day,
            now: 0,
            traits: Traits::default(),
        }
    }

    /// Makes a row that fails give NULL.
    pub(super) fn safe(mut self) -> Self {
        self.traits.safe = true;
        self
    }

    pub(super) fn volatile(mut self) -> Self {
        self.traits.volatility = Volatility::Volatile;
        self
    }

    /// Keeps it from being computed while the statement is planned.
    pub(super) fn deferred(mut self) -> Self {
        self.traits.volatility = Volatility::Stable;
        self
    }

    /// Says that it fails on ordinary values.
    pub(super) fn partial(mut self) -> Self {
        self.traits.partial = true;
        self
    }

    /// Promises that, if the first argument is a TIMESTAMP, a later one gives no lesser result.
    pub(super) fn monotone(mut self) -> Self {
        self.traits.monotone = self.args[0].kind == Type::Timestamp;
        self
    }

    pub(super) fn kind(&self, index: usize) -> Type {
        self.args[index].kind.clone()
    }

    pub(super) fn exprs(self) -> Vec<Expr> {
        self.args.into_iter().map(|arg| arg.expr).collect()
    }

    /// One of DataFusion's functions, whose meaning is the same.
    pub(super) fn native(self, returns: Type, function: Arc<ScalarUDF>) -> Planned<Typed> {
        Ok(Typed::cast_from(function.call(self.exprs()), returns))
    }

    /// A function over whole arrays.
    pub(super) fn arrays(
        self,
        returns: Type,
        body: impl Fn(&Args) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Planned<Typed> {
        Ok(Typed::new(self.untyped(returns.to_arrow(), body), returns))
    }

    /// The same, for a step within a function, whose result may have any Arrow type.
    pub(super) fn untyped(
        self,
        returns: DataType,
        body: impl Fn(&Args) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Expr {
        let kernel = Kernel::new(self.name.clone(), returns, Arc::new(body), self.traits);
        ScalarUDF::new_from_impl(kernel).call(self.exprs())
    }

    /// A stand-in for something that has to be replaced before the statement runs.
    pub(in crate::googlesql) fn stand_in(self, returns: Type) -> Planned<Typed> {
        self.deferred().arrays(returns, |_| exec_err!("A subquery is not supported here"))
    }

    /// A function of one row's values, which is NULL if any of them is.
    pub(super) fn rows<F>(self, returns: Type, body: F) -> Planned<Typed>
    where
        F: for<'a> Fn(&[Datum<'a>]) -> Result<Datum<'a>> + Send + Sync + 'static,
    {
        self.rows_with_nulls(returns, move |row| {
            if row.iter().any(Datum::is_null) { Ok(Datum::Null) } else { body(row) }
        })
    }

    /// A function of one row's values, NULLs included.
    pub(super) fn rows_with_nulls<F>(self, returns: Type, body: F) -> Planned<Typed>
    where
        F: for<'a> Fn(&[Datum<'a>]) -> Result<Datum<'a>> + Send + Sync + 'static,
    {
        let (kinds, result_kind, safe) = (self.kinds(), returns.clone(), self.traits.safe);
        self.arrays(returns, move |args| {
            map_rows(args, &kinds, &result_kind, &mut |row| {
                body(row).or_else(|error| if safe { Ok(Datum::Null) } else { Err(error) })
            })
        })
    }

    pub(super) fn kinds(&self) -> Vec<Type> {
        self.args.iter().map(|arg| arg.kind.clone()).collect()
    }

    /// A function of one or two FLOAT64s, for which finite arguments must give a finite result.
    pub(super) fn floats(
        self,
        body: impl Fn(f64, f64) -> f64 + Send + Sync + 'static,
    ) -> Planned<Typed> {
        let name = self.name.clone();
        self.arrays(Type::Float64, move |args| {
            let operand = |index: usize| args.arrays[index].as_primitive::<Float64Type>();
            let checked = |a: f64, b: f64| {
                Some(body(a, b))
                    .filter(|result| result.is_finite() || !a.is_finite() || !b.is_finite())
            };
            let result =
                zip::<_, _, Float64Type>(operand(0), operand(args.arrays.len() - 1), checked);
            match result {
                Ok(result) => Ok(Arc::new(result) as _),
                Err((a, _)) if args.arrays.len() == 1 => {
                    exec_err!("Floating point error in {name}({a})")
                }
                Err((a, b)) => exec_err!("Floating point error in {name}({a}, {b})"),
            }
        })
    }
}

type RowBody<'f> = dyn for<'a> FnMut(&[Datum<'a>]) -> Result<Datum<'a>> + 'f;

pub(super) fn map_rows(
    args: &Args,
    kinds: &[Type],
    returns: &Type,
    body: &mut RowBody,
) -> Result<ArrayRef> {
    let mut values = Vec::from_iter(
        args.arrays.iter().zip(kinds).map(|(array, kind)| Datum::at(array, kind, 0)),
    );
    let (mut results, mut bytes) = (Vec::with_capacity(args.rows), 0);
    for row in 0..args.rows {
        for (index, value) in
            values.iter_mut().enumerate().filter(|(index, _)| row > 0 && !args.is_constant(*index))
        {
            *value = Datum::at(&args.arrays[index], &kinds[index], row);
        }
        results.push(body(&values)?);
        bytes += results[row].size();
        check_batch_bytes(bytes)?;
    }
    to_array(&Vec::from_iter(&results), returns)
}

pub(super) fn check_batch_bytes(bytes: usize) -> Result<()> {
    match bytes > limits::BATCH_BYTES {
        true => exec_err!(
            "A function's results for one batch of rows exceed the limit of {} MiB",
            limits::BATCH_BYTES >> 20
        ),
        false => Ok(()),
    }
}

/// Applies `body` to each pair, where either side may be one value for all rows. The error is the
/// first pair, neither of them NULL, for which it gives `None`.
///
/// The loop has no branch for NULLs or failures, so that it can be vectorised.
pub(super) fn zip<A: ArrowPrimitiveType, B: ArrowPrimitiveType, R: ArrowPrimitiveType>(
    a: &PrimitiveArray<A>,
    b: &PrimitiveArray<B>,
    body: impl Fn(A::Native, B::Native) -> Option<R::Native>,
) -> Result<PrimitiveArray<R>, (A::Native, B::Native)> {
    let rows = a.len().max(b.len());
    let mut failed = false;
    let mut apply = |a, b| {
        let result = body(a, b);
        failed |= result.is_none();
        result.unwrap_or_default()
    };
    let values: Vec<R::Native> = match (&a.values()[..], &b.values()[..]) {
        (&[a], b) => b.iter().map(|&b| apply(a, b)).collect(),
        (a, &[b]) => a.iter().map(|&a| apply(a, b)).collect(),
        (a, b) => a.iter().zip(b).map(|(&a, &b)| apply(a, b)).collect(),
    };
    let result = PrimitiveArray::new(values.into(), nulls_of(&[a, b], rows));
    if failed {
        let pairs = (0..rows).filter(|&row| result.is_valid(row));
        let mut pairs =
            pairs.map(|row| (a.value(row.min(a.len() - 1)), b.value(row.min(b.len() - 1))));
        return pairs.find(|&(a, b)| body(a, b).is_none()).map_or(Ok(result), Err);
    }
    Ok(result)
}

/// The rows for which any argument is NULL.
pub(super) fn nulls_of(arrays: &[&dyn Array], rows: usize) -> Option<NullBuffer> {
    let with_nulls = arrays.iter().filter(|array| array.null_count() > 0);
    with_nulls.fold(None, |nulls, array| match array.len() == rows {
        true => NullBuffer::union(nulls.as_ref(), array.nulls()),
        false => Some(NullBuffer::new_null(rows)),
    })
}
