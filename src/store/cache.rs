//! Decoded columns that queries have used lately, up to a limit of memory.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array};
use datafusion::arrow::datatypes::{Int64Type, UInt16Type};
use datafusion::execution::cache::lru_queue::LruQueue;
use datafusion::execution::memory_pool::MemoryReservation;
use parking_lot::Mutex;

use super::index::RunColumn;

/// Names a column of one open segment.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Key {
    Runs { segment: u64, column: RunColumn },
    Steps { segment: u64, row_group: usize, leaf: usize },
}

/// Consecutive rows of a column.
#[derive(Debug, Clone)]
pub(super) struct Decoded {
    pub first_row: usize,
    pub values: ArrayRef,
}

impl Decoded {
    /// Steps, in 16 bits where they fit, as counts of slots mostly do.
    pub(super) fn of_steps(first_row: usize, values: &ArrayRef) -> Self {
        let is_small = |wide: &&Int64Array| {
            wide.values().iter().fold(0, |bits, value| bits | value) as u64 <= u16::MAX.into()
        };
        let values = match values.as_primitive_opt::<Int64Type>().filter(is_small) {
            Some(wide) => Arc::new(wide.unary::<_, UInt16Type>(|value| value as u16)),
            None => Arc::clone(values),
        };
        Self { first_row, values }
    }

    /// Some of the rows, in their own type.
    pub(super) fn steps(&self, rows: &Range<usize>) -> ArrayRef {
        let values = self.values.slice(rows.start - self.first_row, rows.len());
        match values.as_primitive_opt::<UInt16Type>() {
            Some(narrow) => Arc::new(narrow.unary::<_, Int64Type>(i64::from)),
            None => values,
        }
    }

    fn bytes(&self) -> usize {
        self.values.get_array_memory_size()
    }
}

pub(super) struct Cache(Mutex<State>);

struct State {
    entries: LruQueue<Key, Decoded>,
    bytes: usize,
    limit: usize,
    reservation: Option<MemoryReservation>,
}

impl Cache {
    pub(super) fn new(limit: usize) -> Self {
        Self(Mutex::new(State { entries: LruQueue::new(), bytes: 0, limit, reservation: None }))
    }

    /// From now on, holds no more than `limit`, nor than the reservation can grow to.
    pub(super) fn restrict(&self, limit: usize, reservation: MemoryReservation) {
        let mut state = self.0.lock();
        (state.limit, state.reservation) = (limit, Some(reservation));
        state.evict();
    }

    pub(super) fn get(&self, key: Key) -> Option<Decoded> {
        self.0.lock().entries.get(&key).cloned()
    }

    /// `column_rows` is how many rows of this column the caller reads in all. If they would not fit,
    /// they take only free room: each would otherwise push out the one that is wanted soonest.
    pub(super) fn put(&self, key: Key, decoded: Decoded, column_rows: usize) {
        let mut state = self.0.lock();
        let width = decoded.values.data_type().primitive_width().unwrap_or(0);
        if width * column_rows > state.limit / 2 && state.bytes + decoded.bytes() > state.limit {
            return;
        }
        state.bytes += decoded.bytes();
        if let Some(replaced) = state.entries.put(key, decoded) {
            state.bytes -= replaced.bytes();
        }
        state.evict();
    }
}

impl State {
    fn evict(&mut self) {
        while (self.bytes > self.limit
            || self.reservation.as_ref().is_some_and(|own| own.try_resize(self.bytes).is_err()))
            && let Some((_, evicted)) = self.entries.pop()
        {
            self.bytes -= evicted.bytes();
        }
    }
}

impl std::fmt::Debug for Cache {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let State { bytes, limit, .. } = *self.0.lock();
        write!(f, "Cache({bytes} of {limit} bytes)")
    }
}
