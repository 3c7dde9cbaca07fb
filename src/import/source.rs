//! Finds an import's files, and tells each one's format from its first bytes.

use std::fs::{self, File};
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::ipc::reader::{FileReader, StreamReader};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::raw::{Parsed, Parts, RawBatch, part};
use super::{csv, json, parquet};
use crate::error::{Error, InputError, Result};

type Input = Box<dyn Read + Send>;

const PARQUET: &[u8] = b"PAR1";
const ARROW_FILE: &[u8] = b"ARROW1";
const ARROW_STREAM: &[u8] = b"\xff\xff\xff\xff";
const GZIP: &[u8] = b"\x1f\x8b";

/// Enough of a text file to hold its header.
const TEXT_START_BYTES: u64 = 64 << 10;

/// The file itself, or a folder's files at any depth, by name.
///
/// Hidden files are left out of a folder, and so are empty ones, which extracts write as shards.
pub(super) fn files(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut found = Vec::new();
    list(path, &mut found).map_err(|cause| Error::io(path, cause))?;
    if found.is_empty() {
        return Err(Error::Invalid(format!("{}: the folder has no files", path.display())));
    }
    found.sort();
    Ok(found)
}

fn list(folder: &Path, found: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        } else if entry.file_type()?.is_dir() {
            list(&entry.path(), found)?;
        } else if fs::metadata(entry.path())?.len() > 0 {
            found.push(entry.path());
        }
    }
    Ok(())
}

pub(super) fn read_path(path: &Path) -> Parsed<Parts> {
    let file = File::open(path)?;
    let seekable = file.metadata()?.is_file().then(|| file.try_clone()).transpose()?;
    read(Box::new(file), seekable)
}

/// `seekable` is the same bytes as `input`. The formats that need it get a copy if there is none.
pub(super) fn read(input: Input, seekable: Option<File>) -> Parsed<Parts> {
    let (magic, input) = peek(input, 8)?;
    if magic.starts_with(GZIP) {
        let (magic, input) = peek(Box::new(flate2::read::MultiGzDecoder::new(input)), 8)?;
        return read_plain(&magic, input, None);
    }
    read_plain(&magic, input, seekable)
}

fn read_plain(magic: &[u8], mut input: Input, seekable: Option<File>) -> Parsed<Parts> {
    if magic.starts_with(ARROW_STREAM) {
        return Ok(batches(StreamReader::try_new_buffered(input, None)?));
    } else if !magic.starts_with(PARQUET) && !magic.starts_with(ARROW_FILE) {
        return read_text(input);
    }
    let file = match seekable {
        Some(file) => file,
        None => {
            let mut copy = tempfile::tempfile()?;
            io::copy(&mut input, &mut copy)?;
            copy
        }
    };
    match magic.starts_with(PARQUET) {
        true => parquet::read(file),
        false => Ok(batches(FileReader::try_new_buffered(file, None)?)),
    }
}

fn read_text(input: Input) -> Parsed<Parts> {
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
    let (start, text) = peek(Box::new(text), TEXT_START_BYTES)?;
    match start.trim_ascii_start().first() {
        None if (start.len() as u64) < TEXT_START_BYTES => {
            Err(InputError::new("the file is empty"))
        }
        None | Some(b'[' | b'{') => Ok(json::read(text)),
        Some(b'+') if start.trim_ascii_start().starts_with(b"+--") => Err(InputError::new(
            "this is bq's boxed table, which cannot be imported; export with --format=json",
        )),
        Some(_) => csv::read(&start, text),
    }
}

pub(super) fn batches(
    batches: impl Iterator<Item = Result<RecordBatch, ArrowError>> + Send + 'static,
) -> Parts {
    Box::new(batches.map(|batch| Ok(part(move || RawBatch::typed(&batch?)))))
}

/// The first bytes of `input`, and all of it.
fn peek(mut input: Input, bytes: u64) -> io::Result<(Vec<u8>, Input)> {
    let mut start = Vec::new();
    (&mut input).take(bytes).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(input))))
}

pub(super) fn not_utf8() -> InputError {
    InputError::new("the text is not UTF-8; save the file as UTF-8")
}
