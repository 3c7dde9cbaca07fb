//! When a row's object was found to be gone, as an expression.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{TimestampMicrosecondArray, UInt64Array};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::cast::{
    as_string_view_array, as_timestamp_microsecond_array, as_uint64_array,
};
use datafusion::logical_expr::{Expr, ident};
use itertools::{Itertools, izip};

use super::{Catalog, Statement, function};
use crate::views::{PROJECT, REGION, Type, View};

impl Catalog {
    /// The first time after a row's column `time` at which a whole pull lacked its object, or NULL.
    /// It is `None` if no object of the view has vanished.
    pub(crate) fn vanishing(&self, statement: &Statement, view: &View, time: &str) -> Option<Expr> {
        let vanished = statement.snapshot.vanished(view).filter(|own| own.1 <= self.now(statement));
        let (keys, times): (Vec<_>, Vec<_>) = vanished.into_group_map().into_iter().unzip();
        if keys.is_empty() {
            return None;
        }
        let numbers: HashMap<_, u64> =
            keys.iter().map(|key| key.map(str::to_owned)).zip(0..).collect();

        // In two steps, so that a scan looks the object up once for each run.
        let object = function(
            "vanished_object",
            vec![DataType::Utf8View; 3],
            DataType::UInt64,
            move |parts| {
                let parts: Vec<_> =
                    parts.iter().map(|part| as_string_view_array(part)).try_collect()?;
                let found = izip!(parts[0], parts[1], parts[2]).map(|(name, project, region)| {
                    numbers.get(&[name?, project?, region?].map(str::to_owned)).copied()
                });
                Ok(Arc::new(found.collect::<UInt64Array>()))
            },
        );
        let timestamp = Type::Timestamp.to_arrow();
        let next = function(
            "vanishing",
            vec![DataType::UInt64, timestamp.clone()],
            timestamp,
            move |args| {
                let rows =
                    izip!(as_uint64_array(&args[0])?, as_timestamp_microsecond_array(&args[1])?);
                let found = rows.map(|(object, time)| {
                    times[object? as usize].iter().copied().find(|&gone| Some(gone) > time)
                });
                Ok(Arc::new(
                    found
                        .collect::<TimestampMicrosecondArray>()
                        .with_data_type(args[1].data_type().clone()),
                ))
            },
        );
        Some(next(vec![object([view.key, PROJECT, REGION].map(ident).into()), ident(time)]))
    }
}
