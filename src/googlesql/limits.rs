//! What is refused before it can exhaust the stack or the machine. `docs/googlesql.md` lists these.

/// Bytes in a script, as in BigQuery.
pub(super) const SCRIPT_BYTES: usize = 1 << 20;

/// Parentheses, subqueries, calls and blocks within each other.
pub(super) const NESTING: usize = 100;

/// Operators in a row, such as the `OR`s of one condition or the `UNION`s of one query.
pub(super) const CHAIN: usize = 5_000;

/// Levels of an expression or a plan, once WITH clauses and functions are expanded.
pub(super) const DEPTH: usize = 250;

/// Terms in a statement, once WITH clauses and functions are expanded.
pub(super) const TERMS: usize = 1_000_000;

/// SELECTs in a statement, once WITH clauses and functions are expanded.
pub(super) const SELECTS: usize = 5_000;

/// Elements in a generated array, as in BigQuery.
pub(super) const ARRAY_LENGTH: usize = 1_048_575;

/// Bytes in a string that a function pads or repeats, as in BigQuery.
pub(super) const STRING_BYTES: usize = 1 << 20;

/// Bytes that a function may return for one batch of rows.
pub(super) const BATCH_BYTES: usize = 1 << 30;

/// DataFusion grows the stack as it walks a plan, but not within such steps as naming an expression.
/// This has it keep enough in hand for one of [`DEPTH`] levels.
pub(super) fn reserve_stack() {
    let reserve = DEPTH * if cfg!(debug_assertions) { 16 << 10 } else { 3 << 10 };
    recursive::set_minimum_stack_size(recursive::get_minimum_stack_size().max(reserve));
    recursive::set_stack_allocation_size(recursive::get_stack_allocation_size().max(4 * reserve));
}
