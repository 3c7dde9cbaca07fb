//! Rows that lie inside a file's own rows.

use super::columns::{is_known, is_row_number, is_time};
use super::findings::SharedFindings;
use super::logs;
use super::objects::Objects;
use super::raw::{Parsed, RawBatch, RawColumn, expected};

/// The batches of rows that `batch` stands for, which is mostly just itself.
pub(super) fn inner_rows(batch: RawBatch, findings: &SharedFindings) -> Parsed<Vec<RawBatch>> {
    let RawBatch { mut columns, rows } = batch;
    if columns.first().is_some_and(|first| is_row_number(&first.name)) {
        columns.remove(0);
    }
    columns.retain(|column| column.name != "__index_level_0__");
    let lacks_time = !columns.iter().any(|column| is_time(&column.name));
    if lacks_time
        && !logs::has_entries(&columns)
        && let Some(place) = columns.iter().position(holds_objects)
    {
        findings.lock().has_json_rows = true;
        let whole_rows = columns.remove(place);
        columns.append(&mut spread_objects(&whole_rows)?.columns);
    }
    let batch = RawBatch { columns, rows };
    if lacks_time && logs::has_entries(&batch.columns) {
        logs::rows(&batch, findings)
    } else {
        Ok(vec![batch])
    }
}

/// Whether a column is `t` or `TO_JSON_STRING(t)`.
fn holds_objects(column: &RawColumn) -> bool {
    let has_time = |json: &str| {
        let mut objects = Objects::default();
        objects.push(json).is_ok()
            && objects.finish().is_ok_and(|row| row.columns.iter().any(|own| is_time(&own.name)))
    };
    let first = || column.cells.take(&vec![0].into())?.to_text();
    !is_known(&column.name) && first().is_ok_and(|text| text.iter().flatten().any(has_time))
}

fn spread_objects(column: &RawColumn) -> Parsed<RawBatch> {
    let mut objects = Objects::default();
    for (row, json) in column.cells.to_text()?.iter().enumerate() {
        let json = json.unwrap_or("null");
        let wrong =
            |_| expected("a whole row as a JSON object", json).at(row).in_column(&column.name);
        objects.push(json).map_err(wrong)?;
    }
    objects.finish()
}
