//! Avro container files.

use std::io::{BufReader, Read};
use std::sync::Arc;

use arrow_avro::reader::ReaderBuilder;
use datafusion::arrow::error::ArrowError;
use parking_lot::Mutex;

use super::raw::{Input, Parsed, Parts, batches};
use crate::error::InputError;

const MARKER_BYTES: usize = 16;

pub(super) fn read(input: Input) -> Parsed<Parts> {
    let tail = Arc::<Mutex<Vec<u8>>>::default();
    let input = BufReader::new(KeepingTail { input, tail: Arc::clone(&tail) });
    let reader = ReaderBuilder::new().with_batch_size(1 << 12).build(input).map_err(damaged)?;
    // The reader takes a block that is cut short for the end of the file.
    let marker = reader.avro_header().sync();
    let end = std::iter::once_with(move || {
        (*tail.lock() != marker)
            .then(|| Err(ArrowError::AvroError("its last block is not whole".into())))
    });
    Ok(batches(reader.chain(end.flatten()).map(|batch| batch.map_err(damaged))))
}

fn damaged(error: impl std::fmt::Display) -> InputError {
    InputError::new(format!("the Avro file is damaged or cut short ({error})"))
}

struct KeepingTail {
    input: Input,
    tail: Arc<Mutex<Vec<u8>>>,
}

impl Read for KeepingTail {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let (count, mut tail) = (self.input.read(buffer)?, self.tail.lock());
        tail.extend(&buffer[count.saturating_sub(MARKER_BYTES)..count]);
        let surplus = tail.len().saturating_sub(MARKER_BYTES);
        tail.drain(..surplus);
        Ok(count)
    }
}
