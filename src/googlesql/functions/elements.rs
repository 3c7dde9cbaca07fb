//! Runs a small query on the elements of each row's array, for all rows at once and with no join.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, ListArray, RecordBatch, UInt32Array,
};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::{
    SortColumn, SortOptions, filter_record_batch, lexsort_to_indices, take, take_record_batch,
};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt32Type};
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, SortExpr, ident};
use datafusion::physical_expr::aggregate::AggregateExprBuilder;
use datafusion::physical_expr::{PhysicalExpr, PhysicalSortExpr};

use super::array::{element_type, expect_array};
use super::call::Call;
use super::kernel::Args;
use crate::googlesql::mistake::{Planned, refuse};
use crate::googlesql::typed::{Typed, compile};
use crate::googlesql::types::Type;

const ROW: &str = "row";
const ELEMENT: &str = "element";
const OFFSET: &str = "offset";

/// `FROM UNNEST(array) WHERE filter ORDER BY order LIMIT limit OFFSET skip`.
///
/// Its expressions read [`Self::element`], [`Self::offset`] and what [`Self::pass`] returns.
#[derive(Debug, Clone)]
pub(in crate::googlesql) struct Elements {
    array: Typed,
    /// Values of the array's own row.
    passed: Vec<Typed>,
    pub filter: Option<Expr>,
    pub order: Vec<SortExpr>,
    pub distinct: bool,
    pub skip: usize,
    pub limit: Option<usize>,
}

impl Elements {
    pub(in crate::googlesql) fn of(array: Typed) -> Planned<Self> {
        Ok(Self {
            array: expect_array(array)?,
            passed: Vec::new(),
            filter: None,
            order: Vec::new(),
            distinct: false,
            skip: 0,
            limit: None,
        })
    }

    pub(in crate::googlesql) fn element(&self) -> Typed {
        Typed::new(ident(ELEMENT), element_type(&self.array))
    }

    pub(in crate::googlesql) fn offset(&self) -> Typed {
        Typed::new(ident(OFFSET), Type::Int64)
    }

    /// Makes a value of the array's row known to the expressions.
    pub(in crate::googlesql) fn pass(&mut self, value: Typed) -> Expr {
        let index = self.passed.iter().position(|passed| *passed == value).unwrap_or_else(|| {
            self.passed.push(value);
            self.passed.len() - 1
        });
        ident(format!("passed{index}"))
    }

    /// The array of `output` for each element that is selected. It is empty for a NULL array.
    pub(in crate::googlesql) fn select(self, output: Typed) -> Planned<Typed> {
        let (query, kind) = (self.compile(&[output.expr])?, output.kind);
        self.call("SELECT_ELEMENTS").arrays(kind.clone().array(), move |args| {
            let (offsets, mut outputs) = query.run(args)?;
            Ok(Arc::new(ListArray::try_new(kind.list_field(), offsets, outputs.remove(0), None)?)
                as _)
        })
    }

    /// One of DataFusion's aggregates, over the elements that are selected.
    pub(in crate::googlesql) fn aggregate(mut self, call: Expr) -> Planned<Expr> {
        let Expr::AggregateFunction(aggregate) = call else {
            refuse!("Expected an aggregate function");
        };
        let params = aggregate.params;
        self.filter =
            self.filter.into_iter().chain(params.filter.map(|filter| *filter)).reduce(Expr::and);
        self.order = params.order_by;
        let query = self.compile(&params.args)?;
        let builder = AggregateExprBuilder::new(aggregate.func, query.outputs.clone())
            .schema(Arc::clone(&query.schema));
        let aggregate = builder.alias("aggregate").with_distinct(params.distinct).build()?;
        Ok(self.call("AGGREGATE_ELEMENTS").untyped(
            aggregate.field().data_type().clone(),
            move |args| {
                let (offsets, inputs) = query.run(args)?;
                let of_row = |range: &[i32]| {
                    let mut accumulator = aggregate.create_accumulator()?;
                    let inputs = inputs.iter().map(|input| {
                        input.slice(range[0] as usize, (range[1] - range[0]) as usize)
                    });
                    accumulator.update_batch(&Vec::from_iter(inputs))?;
                    accumulator.evaluate()
                };
                ScalarValue::iter_to_array(
                    offsets.windows(2).map(of_row).collect::<Result<Vec<_>>>()?,
                )
            },
        ))
    }

    /// Kernels are told apart by name, and no two of these do the same.
    fn call(self, name: &str) -> Call {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let name = format!("{name}#{}", MADE.fetch_add(1, Ordering::Relaxed));
        Call::new(name, Vec::from_iter(std::iter::once(self.array).chain(self.passed)))
    }

    fn compile(&self, outputs: &[Expr]) -> Result<Query> {
        let own = [
            (ROW, DataType::UInt32),
            (ELEMENT, self.element().kind.to_arrow()),
            (OFFSET, DataType::Int64),
        ];
        let own = own.into_iter().map(|(name, kind)| Field::new(name, kind, true));
        let passed = self.passed.iter().enumerate().map(|(index, value)| {
            Field::new(format!("passed{index}"), value.kind.to_arrow(), true)
        });
        let schema = Arc::new(Schema::new(Vec::from_iter(own.chain(passed))));
        let key = |key: &SortExpr| {
            Ok(PhysicalSortExpr::new(
                compile(&key.expr, &schema)?,
                SortOptions::new(!key.asc, key.nulls_first),
            ))
        };
        Ok(Query {
            filter: self.filter.as_ref().map(|filter| compile(filter, &schema)).transpose()?,
            order: self.order.iter().map(key).collect::<Result<_>>()?,
            outputs: outputs
                .iter()
                .map(|output| compile(output, &schema))
                .collect::<Result<_>>()?,
            distinct: self.distinct,
            kept: self.skip..self.limit.map_or(usize::MAX, |limit| limit.saturating_add(self.skip)),
            schema,
        })
    }
}

struct Query {
    schema: SchemaRef,
    filter: Option<Arc<dyn PhysicalExpr>>,
    order: Vec<PhysicalSortExpr>,
    outputs: Vec<Arc<dyn PhysicalExpr>>,
    distinct: bool,
    /// The places, among one row's elements, that are kept.
    kept: std::ops::Range<usize>,
}

impl Query {
    /// Where each row's results begin, and the outputs.
    fn run(&self, args: &Args) -> Result<(OffsetBuffer<i32>, Vec<ArrayRef>)> {
        let evaluate = |expr: &Arc<dyn PhysicalExpr>, batch: &RecordBatch| {
            expr.evaluate(batch)?.into_array(batch.num_rows())
        };
        let mut batch = self.flatten(args)?;
        if let Some(filter) = &self.filter {
            batch = filter_record_batch(&batch, evaluate(filter, &batch)?.as_boolean())?;
        }
        if !self.order.is_empty() {
            let own =
                |name: &str| Ok(SortColumn { values: Arc::clone(&batch[name]), options: None });
            let keys = self.order.iter().map(|key| key.evaluate_to_sort_column(&batch));
            let keys = std::iter::once(own(ROW))
                .chain(keys)
                .chain([own(OFFSET)])
                .collect::<Result<Vec<_>>>()?;
            batch = take_record_batch(&batch, &lexsort_to_indices(&keys, None)?)?;
        }
        if self.distinct {
            let columns = [Arc::clone(&batch[ROW]), evaluate(&self.outputs[0], &batch)?];
            let converter = RowConverter::new(
                columns.iter().map(|column| SortField::new(column.data_type().clone())).collect(),
            )?;
            let (rows, mut seen) = (converter.convert_columns(&columns)?, HashSet::new());
            batch = filter_record_batch(
                &batch,
                &BooleanArray::from_iter(rows.iter().map(|row| Some(seen.insert(row)))),
            )?;
        }

        let mut lengths = vec![0; args.rows];
        let keep = batch[ROW].as_primitive::<UInt32Type>().values().iter().map(|&row| {
            lengths[row as usize] += 1;
            self.kept.contains(&(lengths[row as usize] - 1))
        });
        let batch = filter_record_batch(&batch, &BooleanArray::from(Vec::from_iter(keep)))?;
        let lengths = lengths
            .into_iter()
            .map(|length: usize| length.min(self.kept.end).saturating_sub(self.kept.start));
        Ok((
            OffsetBuffer::from_lengths(lengths),
            self.outputs.iter().map(|output| evaluate(output, &batch)).collect::<Result<_>>()?,
        ))
    }

    /// A row for each element.
    fn flatten(&self, args: &Args) -> Result<RecordBatch> {
        let lists = args.arrays[0].as_list::<i32>();
        let (mut rows, mut elements, mut offsets) = (Vec::new(), Vec::new(), Vec::new());
        for row in 0..args.rows {
            let list = row.min(lists.len() - 1);
            let length = if lists.is_valid(list) { lists.value_length(list) as u32 } else { 0 };
            rows.extend(std::iter::repeat_n(row as u32, length as usize));
            elements.extend((0..length).map(|offset| lists.offsets()[list] as u32 + offset));
            offsets.extend(0..i64::from(length));
            super::call::check_batch_bytes(rows.len() * 4 * size_of::<i64>())?;
        }
        let rows = UInt32Array::from(rows);
        let mut columns = vec![
            Arc::new(rows.clone()) as _,
            take(lists.values(), &UInt32Array::from(elements), None)?,
            Arc::new(Int64Array::from(offsets)) as _,
        ];
        for index in 1..args.arrays.len() {
            columns.push(take(&args.full(index)?, &rows, None)?);
        }
        Ok(RecordBatch::try_new(Arc::clone(&self.schema), columns)?)
    }
}
