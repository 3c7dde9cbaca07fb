//! Rows as lines of CSV or JSON.

use std::borrow::Cow;
use std::num::NonZero;
use std::sync::{Arc, LazyLock};
use std::{io, thread};

use slotlog::datafusion::arrow::array::{RecordBatch, StructArray};
use slotlog::datafusion::arrow::datatypes::{Field, Schema};
use slotlog::datafusion::arrow::json::writer::make_encoder;
use slotlog::text::looks_like_formula;

use super::cells::{Cells, Style};

/// Fewer rows than this are spelt sooner than a thread is started.
const ROWS_PER_THREAD: usize = 1 << 10;

/// Spells slices of a batch on several threads, and writes them in order. None is empty.
pub(super) fn in_parallel(
    batch: &RecordBatch,
    spell: impl Fn(&RecordBatch) -> anyhow::Result<Vec<u8>> + Sync,
    mut write: impl FnMut(&[u8]) -> io::Result<()>,
) -> anyhow::Result<()> {
    static THREADS: LazyLock<usize> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get));
    let rows = batch.num_rows();
    let share = rows.div_ceil(*THREADS).max(ROWS_PER_THREAD);
    let spell = &|start: usize| spell(&batch.slice(start, share.min(rows - start)));
    thread::scope(|scope| {
        let mut starts = (0..rows).step_by(share);
        let first = starts.next();
        let others = Vec::from_iter(starts.map(|start| scope.spawn(move || spell(start))));
        let others = others
            .into_iter()
            .map(|own| own.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        first.map(spell).into_iter().chain(others).try_for_each(|text| Ok(write(&text?)?))
    })
}

pub(super) fn csv_header(schema: &Schema) -> anyhow::Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(schema.fields().iter().map(|field| inert(field.name()).into_owned()))?;
    Ok(writer.into_inner()?)
}

pub(super) fn csv(batch: &RecordBatch) -> anyhow::Result<Vec<u8>> {
    let (options, mut writer) = (Style::Exact.json_options(), csv::Writer::from_writer(Vec::new()));
    let mut columns = Cells::of(batch, Style::Exact, &options)?;
    for row in 0..batch.num_rows() {
        for column in &mut columns {
            let is_text = column.is_text;
            let cell = column.text(row).unwrap_or_default();
            writer.write_field(if is_text { inert(cell) } else { cell.into() }.as_bytes())?;
        }
        writer.write_record(None::<&[u8]>)?;
    }
    Ok(writer.into_inner()?)
}

/// Each row as an object, with some text `before` and `after` it.
pub(super) fn json(batch: &RecordBatch, before: &str, after: &str) -> anyhow::Result<Vec<u8>> {
    let field = Arc::new(Field::new_struct("row", batch.schema().fields().clone(), false));
    let (objects, options) = (StructArray::from(batch.clone()), Style::Exact.json_options());
    let (mut encoder, mut text) = (make_encoder(&field, &objects, &options)?, Vec::new());
    for row in 0..batch.num_rows() {
        text.extend(before.bytes());
        encoder.encode(row, &mut text);
        text.extend(after.bytes());
    }
    Ok(text)
}

/// Text that a spreadsheet will not run.
fn inert(text: &str) -> Cow<'_, str> {
    if looks_like_formula(text) { format!("'{text}").into() } else { text.into() }
}
