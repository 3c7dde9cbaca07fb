//! Decoded columns that queries have used lately, up to a limit of memory.

use datafusion::arrow::array::ArrayRef;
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

    pub(super) fn put(&self, key: Key, decoded: Decoded) {
        let mut state = self.0.lock();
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
