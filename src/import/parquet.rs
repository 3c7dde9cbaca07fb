//! Parquet, in parts that several threads can decode.

use std::fs::File;
use std::io::Read;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::datasource::file_format::parquet::transform_schema_to_view;
use datafusion::parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use datafusion::parquet::errors::Result as ParquetResult;
use datafusion::parquet::file::reader::{ChunkReader, Length};

use super::raw::{Parsed, Part, Parts, RawBatch};
use super::shared_file::SharedFile;
use crate::error::InputError;

const BATCH_ROWS: usize = 1 << 14;
const PART_ROWS: usize = 1 << 20;

pub(super) fn read(file: File) -> Parsed<Parts> {
    let file = SharedFile::new(file)?;
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let plain = ArrowReaderMetadata::load(&file, options.clone()).map_err(damaged)?;
    let options = options.with_schema(Arc::new(transform_schema_to_view(plain.schema())));
    let metadata =
        ArrowReaderMetadata::try_new(Arc::clone(plain.metadata()), options).map_err(damaged)?;

    let groups = Vec::from_iter(
        metadata.metadata().row_groups().iter().map(|group| group.num_rows().max(0) as usize),
    );
    let starts = groups
        .into_iter()
        .enumerate()
        .flat_map(|(group, rows)| (0..rows).step_by(PART_ROWS).map(move |row| (group, row)));
    Ok(Box::new(starts.map(move |(group, first_row)| -> Parsed<Part> {
        let batches =
            ParquetRecordBatchReaderBuilder::new_with_metadata(file.clone(), metadata.clone())
                .with_row_groups(vec![group])
                .with_offset(first_row)
                .with_limit(PART_ROWS)
                .with_batch_size(BATCH_ROWS)
                .build()
                .map_err(damaged)?;
        Ok(Box::new(batches.map(|batch| RawBatch::typed(&batch.map_err(damaged)?))))
    })))
}

fn damaged(error: impl std::fmt::Display) -> InputError {
    InputError::new(format!("the Parquet file is damaged or cut short ({error})"))
}

impl Length for SharedFile {
    fn len(&self) -> u64 {
        self.length
    }
}

impl ChunkReader for SharedFile {
    type T = std::io::BufReader<Self>;

    fn get_read(&self, position: u64) -> ParquetResult<Self::T> {
        Ok(std::io::BufReader::new(self.at(position)))
    }

    fn get_bytes(&self, position: u64, length: usize) -> ParquetResult<Bytes> {
        if position.saturating_add(length as u64) > self.length {
            return Err(std::io::Error::from(std::io::ErrorKind::UnexpectedEof).into());
        }
        let mut bytes = vec![0; length];
        self.at(position).read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}
