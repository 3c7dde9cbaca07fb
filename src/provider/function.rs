//! A function of arrays, as something that an expression can call.

use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, Expr, Volatility, create_udf};

/// `compute` must depend on nothing but its arguments.
pub(crate) fn function(
    name: &str,
    takes: Vec<DataType>,
    gives: DataType,
    compute: impl Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync + 'static,
) -> impl Fn(Vec<Expr>) -> Expr {
    let compute = move |args: &[ColumnarValue]| {
        compute(&ColumnarValue::values_to_arrays(args)?).map(ColumnarValue::Array)
    };
    let function = create_udf(name, takes, gives, Volatility::Immutable, Arc::new(compute));
    move |args| function.call(args)
}
