//! Decoded columns that queries have used lately, up to a limit of memory.

use datafusion::arrow::array::ArrayRef;
use datafusion::execution::cache::lru_queue::LruQueue;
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

pub(super) struct Cache {
    limit: usize,
    state: Mutex<State>,
}

struct State {
    entries: LruQueue<Key, Decoded>,
    bytes: usize,
}

impl Cache {
    pub(super) fn new(limit: usize) -> Self {
        let state = Mutex::new(State { entries: LruQueue::new(), bytes: 0 });
        Self { limit, state }
    }

    pub(super) fn get(&self, key: Key) -> Option<Decoded> {
        self.state.lock().entries.get(&key).cloned()
    }

    pub(super) fn put(&self, key: Key, decoded: Decoded) {
        let size = |decoded: &Decoded| decoded.values.get_array_memory_size();
        let mut state = self.state.lock();
        state.bytes += size(&decoded);
        if let Some(replaced) = state.entries.put(key, decoded) {
            state.bytes -= size(&replaced);
        }
        while state.bytes > self.limit
            && let Some((_, evicted)) = state.entries.pop()
        {
            state.bytes -= size(&evicted);
        }
    }
}

impl std::fmt::Debug for Cache {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Cache({} of {} bytes)", self.state.lock().bytes, self.limit)
    }
}
