//! GoogleSQL on DataFusion: BigQuery's answer, or an error. It knows nothing of reservations.
//!
//! | Module | Takes | Gives |
//! |---|---|---|
//! | [`syntax`] | text | statements, with sqlparser's trees in them |
//! | [`plan`] | a tree | DataFusion's logical plan |
//! | [`functions`] | typed arguments | DataFusion's expressions |
//! | [`script`] | statements | their effects, and a `DataFrame` for each query |

mod definitions;
mod functions;
mod limits;
mod mistake;
mod plan;
#[cfg(feature = "ballista")]
mod portable;
mod script;
mod simplify;
mod syntax;
mod typed;
mod types;

use chrono::{DateTime, Utc};
use datafusion::arrow::datatypes::IntervalMonthDayNano;

pub(crate) use self::definitions::Definitions;
pub(crate) use self::plan::ResolvedTable;
#[cfg(feature = "ballista")]
pub(crate) use self::portable::PortableQuery;
pub(crate) use self::script::{Script, Surroundings};

/// Those of DataFusion's optimizer rules that suit our plans.
pub(crate) fn optimizer_rules(rules: &[Rule]) -> Vec<Rule> {
    const LEFT_OUT: [&str; 9] = [
        // It can change an answer: see `simplify`.
        "simplify_expressions",
        // These fail on some plans with structs.
        "extract_leaf_expressions",
        "push_down_leaf_projections",
        // These rewrite nodes that we never make, and would only take time.
        "rewrite_set_comparison",
        "replace_distinct_aggregate",
        "decorrelate_predicate_subquery",
        "decorrelate_lateral_join",
        "unions_to_filter",
        "filter_null_join_keys",
    ];
    rules.iter().filter(|rule| !LEFT_OUT.contains(&rule.name())).cloned().collect()
}

pub(crate) type Rule = std::sync::Arc<dyn datafusion::optimizer::OptimizerRule + Send + Sync>;

/// The name of every function that GoogleSQL queries can call, in alphabetical order.
pub fn function_names() -> Vec<&'static str> {
    itertools::sorted(functions::names()).collect()
}

/// Whether `sql` ends a statement, so that a shell should run it rather than wait for more.
pub fn is_complete(sql: &str) -> bool {
    match Script::parse(sql) {
        Err(crate::Error::Sql(error))
            if error.span.start >= sql.trim_end().len()
                || ["Unclosed comment", "Unclosed triple"]
                    .iter()
                    .any(|own| error.message.contains(own)) =>
        {
            false
        }
        _ => syntax::ends_with_semicolon(sql).unwrap_or(true),
    }
}

/// A script's parameters, in the order in which they first appear.
#[cfg(feature = "flight")]
pub(crate) fn parameter_names(sql: &str) -> crate::Result<Vec<String>> {
    syntax::parameter_names(sql).map_err(|mistake| mistake.against(sql))
}

/// Reads a TIMESTAMP as CAST does: `2026-04-01`, or `2026-04-01 09:30:00` with an optional zone.
/// With no zone it is in UTC.
pub fn parse_timestamp(text: &str) -> Option<DateTime<Utc>> {
    DateTime::from_timestamp_micros(functions::time::parse_canonical(
        text,
        &types::Type::Timestamp,
        None,
    )?)
}

/// An INTERVAL as BigQuery writes it, such as `0-0 2 1:30:0`.
pub fn format_interval(interval: IntervalMonthDayNano) -> String {
    functions::time::interval_text(interval)
}
