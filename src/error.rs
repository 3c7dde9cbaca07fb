//! The library's one error type.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use datafusion::arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use datafusion::parquet::errors::ParquetError;

/// A result whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed. A failed write leaves the store as it was.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Something given to an import cannot be read.
    #[error(transparent)]
    Input(#[from] InputError),

    /// A statement is wrong, or uses something that is not supported.
    #[error(transparent)]
    Sql(#[from] SqlError),

    /// An option or argument is wrong.
    #[error("{0}")]
    Invalid(String),

    /// A project, region or view does not exist.
    #[error("Not found: {0}")]
    NotFound(String),

    /// The principal lacks a permission.
    #[error("Access Denied: {0}")]
    AccessDenied(String),

    /// The place named holds no store.
    #[error("there is no store at {location}; an import creates one")]
    NoStore {
        /// Where the store was looked for.
        location: String,
    },

    /// One of the store's files is not what was committed.
    #[error(
        "the store's file {file} is damaged: {reason}; copy it from a backup, or go back to a commit before it with slotlog restore"
    )]
    Damaged {
        /// The file, relative to the store.
        file: String,
        /// What is wrong with it.
        reason: String,
    },

    /// The store was written by a later version of slotlog.
    #[error("the store's file {file} has format version {version}; upgrade slotlog to open it")]
    NewerFormat {
        /// The manifest, relative to the store.
        file: String,
        /// The format version that it states.
        version: u32,
    },

    /// The file system failed.
    #[error("{path}: {cause}")]
    Io {
        /// The file or folder at fault.
        path: String,
        /// The operating system's error.
        cause: std::io::Error,
    },

    /// BigQuery or a cluster refused a request, or could not be reached.
    #[error("{0}")]
    Remote(String),

    /// The object store failed.
    #[error(transparent)]
    Storage(#[from] object_store::Error),

    /// The query engine failed.
    #[error("{}", .0.find_root().message())]
    Engine(Box<DataFusionError>),
}

impl Error {
    pub(crate) fn io(path: impl AsRef<std::path::Path>, cause: std::io::Error) -> Self {
        let path = path.as_ref().display().to_string();
        Self::Io { path, cause }
    }

    pub(crate) fn damaged(file: impl fmt::Display, reason: impl fmt::Display) -> Self {
        Self::Damaged { file: file.to_string(), reason: reason.to_string() }
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        match error {
            DataFusionError::External(cause) => match cause.downcast::<Self>() {
                Ok(ours) => *ours,
                Err(other) => Self::Engine(Box::new(DataFusionError::External(other))),
            },
            DataFusionError::Context(_, inner) => (*inner).into(),
            other => Self::Engine(Box::new(other)),
        }
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        DataFusionError::from(error).into()
    }
}

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        DataFusionError::from(error).into()
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        match error {
            Error::Engine(inner) => *inner,
            other => Self::External(Box::new(other)),
        }
    }
}

/// What is wrong with an import's input, and where.
#[derive(Debug, Clone, Default, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct InputError {
    /// The file's name.
    pub file: String,
    /// The row, counted from 1 without the header.
    pub row: Option<u64>,
    /// The column.
    pub column: Option<String>,
    /// What was expected and what was found.
    pub message: String,
}

impl InputError {
    pub(crate) fn new(message: impl fmt::Display) -> Self {
        Self { message: message.to_string(), ..Self::default() }
    }

    /// Blames the row that `index` others precede.
    pub(crate) fn at(mut self, index: usize) -> Self {
        self.row = Some(index as u64 + 1);
        self
    }

    /// Blames a column, unless a field inside it is blamed already.
    pub(crate) fn in_column(mut self, name: &str) -> Self {
        self.column.get_or_insert_with(|| name.to_owned());
        self
    }
}

impl From<ArrowError> for InputError {
    fn from(error: ArrowError) -> Self {
        Self::new(error)
    }
}

impl From<std::io::Error> for InputError {
    fn from(error: std::io::Error) -> Self {
        Self::new(error)
    }
}

impl fmt::Display for InputError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.file)?;
        if let Some(row) = self.row {
            write!(f, ", row {row}")?;
        }
        if let Some(column) = &self.column {
            write!(f, ", column {column}")?;
        }
        write!(f, ": {}", self.message)
    }
}

/// A mistake in SQL text. It displays as the message, then the line with a caret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct SqlError {
    /// What is wrong.
    pub message: String,
    /// The text that holds the mistake.
    pub sql: String,
    /// The bytes of `sql` at fault.
    pub span: Range<usize>,
}

impl fmt::Display for SqlError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = AnnotationKind::Primary.span(self.span.clone());
        let report = Level::ERROR
            .no_name()
            .primary_title(&self.message)
            .element(Snippet::source(&self.sql).annotation(place));
        f.write_str(&Renderer::plain().render(&[report]))
    }
}

/// "; did you mean X?" for the candidate nearest to a misspelt name, or nothing if none is near.
pub(crate) fn suggestion<S: AsRef<str>>(
    name: &str,
    candidates: impl IntoIterator<Item = S>,
) -> String {
    let name = name.to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| {
            let lower = candidate.as_ref().to_lowercase();
            let likeness = strsim::normalized_damerau_levenshtein(&name, &lower);
            (likeness, candidate)
        })
        .filter(|(likeness, _)| *likeness >= 0.6)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, nearest)| format!("; did you mean {}?", nearest.as_ref()))
        .unwrap_or_default()
}
