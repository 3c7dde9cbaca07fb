//! Turns a file's parts into rows to stage, on several threads.

use std::sync::Arc;

use datafusion::arrow::compute::max;
use datafusion::common::runtime::SpawnedTask;
use futures::{StreamExt, stream};
use itertools::Itertools;

use super::conform::{Defaults, conform};
use super::events::{RecentSettings, events};
use super::findings::SharedFindings;
use super::raw::{Part, Parts, RawBatch};
use super::wrapped::inner_rows;
use crate::error::{Error, InputError, Result};
use crate::store::{Codec, Rows, Unit, blocking, integers, join};

/// One batch's rows, ready to stage.
pub(super) struct Batch {
    pub codec: Arc<Codec>,
    pub rows: Rows,
    pub unit: Unit,
    /// The time of the newest row.
    pub newest: i64,
}

impl Batch {
    /// The view, project and region of its rows. Projects that run jobs are too many to list.
    pub(super) fn places(&self) -> impl Iterator<Item = [String; 3]> {
        let series = self.rows.series.iter().filter(|_| self.codec.view.is_of_capacity());
        let places = series.map(|(series, _)| (&series.project, &series.region)).unique();
        places.map(|(project, region)| [self.codec.view.name(), project, region].map(str::to_owned))
    }
}

/// Each part's batches and count of rows, in order.
pub(super) fn parse_in_parallel(
    parts: Parts,
    reader: Arc<Reader>,
    at_once: usize,
) -> impl futures::Stream<Item = Result<(Vec<Batch>, u64)>> {
    let parts = stream::try_unfold(parts, |mut parts| {
        blocking(move || guarded(|| Ok(parts.next().transpose()?.map(|part| (part, parts)))))
    });
    let parse = move |part: Result<Part>| {
        let reader = Arc::clone(&reader);
        join(SpawnedTask::spawn_blocking(move || guarded(|| reader.parse(part?))))
    };
    parts.map(parse).buffered(at_once)
}

/// What every part of one export is parsed with.
pub(super) struct Reader {
    pub defaults: Defaults,
    pub source: u32,
    pub findings: SharedFindings,
    pub recent: RecentSettings,
}

impl Reader {
    fn parse(&self, part: Part) -> Result<(Vec<Batch>, u64)> {
        let (mut batches, mut rows_before) = (Vec::new(), 0);
        for raw in part {
            let raw = raw.map_err(|error| after_rows(error.into(), rows_before))?;
            let rows = raw.rows as u64;
            if rows > 0 {
                let staged = inner_rows(raw, &self.findings).map_err(Error::from).and_then(|own| {
                    own.into_iter().map(|raw| self.batch(raw)).collect::<Result<Vec<_>>>()
                });
                batches.extend(staged.map_err(|error| after_rows(error, rows_before))?);
            }
            rows_before += rows;
        }
        Ok((batches, rows_before))
    }

    fn batch(&self, raw: RawBatch) -> Result<Batch> {
        let conformed = conform(raw, &self.defaults)?;
        let codec = Codec::of(conformed.view)?;
        let (rows, unit) = events(&codec, &conformed, self.source, &self.recent)?;
        let newest = max(&integers(&conformed.steps[0])?).unwrap_or(i64::MIN);
        self.findings.lock().note_unknown(conformed.unknown);
        Ok(Batch { codec, rows, unit, newest })
    }
}

/// Counts an error's row from further back.
pub(super) fn after_rows(mut error: Error, rows: u64) -> Error {
    if let Error::Input(InputError { row: Some(row), .. }) = &mut error {
        *row += rows;
    }
    error
}

/// The Parquet, Avro and Arrow decoders panic on some kinds of damage, which is bad input all the same.
pub(super) fn guarded<T>(read: impl FnOnce() -> Result<T>) -> Result<T> {
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(read));
    outcome.unwrap_or_else(|_| {
        Err(InputError::new("the file is damaged: it cannot be decoded").into())
    })
}
