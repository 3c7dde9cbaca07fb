//! When a row's object was found to be gone, as an expression.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Case, Expr, ident, lit};

use super::access::Need;
use super::{Catalog, Statement};
use crate::views::{PROJECT, REGION, View, timestamp};

impl Catalog {
    /// The time at which a whole pull lacked the row's object, if that is after its column `time`,
    /// and otherwise NULL. It is `None` if no object of the view has vanished.
    pub(crate) fn vanishing(&self, statement: &Statement, view: &View, time: &str) -> Option<Expr> {
        let case = |branches: Vec<_>| Expr::Case(Case::new(None, branches, None));
        let is =
            |column, text: &str| ident(column).eq(lit(ScalarValue::Utf8View(Some(text.into()))));
        // EXPLAIN may show the names.
        let vanished = statement.snapshot.vanished(view).filter(|([_, project, _], time)| {
            *time <= self.now(statement) && self.permits(&Need::of_archive(view), Some(project))
        });
        let branches = Vec::from_iter(vanished.map(|([name, project, region], time)| {
            let is_it = is(view.key, name).and(is(PROJECT, project)).and(is(REGION, region));
            (Box::new(is_it), Box::new(lit(timestamp(Some(time)))))
        }));
        let gone = (!branches.is_empty()).then(|| case(branches))?;
        Some(case(vec![(Box::new(ident(time).lt(gone.clone())), Box::new(gone))]))
    }
}
