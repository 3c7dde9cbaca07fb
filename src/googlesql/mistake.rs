//! Errors in SQL, before they are shown against its text.

use datafusion::arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Location, Span};

use crate::error::{Error, SqlError};

pub(super) type Planned<T> = Result<T, Mistake>;

/// What is wrong with a statement, and where if that is known.
#[derive(Debug)]
pub(super) struct Mistake {
    cause: Box<Error>,
    span: Option<Span>,
}

/// Returns a [`Mistake`] with a formatted message.
macro_rules! refuse {
    ($($message:tt)*) => {
        return Err($crate::googlesql::mistake::Mistake::new(format!($($message)*)))
    };
}
pub(super) use refuse;

/// The span of some bytes. The parser is given one line of ASCII, so its columns count bytes.
pub(super) fn span_of(bytes: std::ops::Range<usize>) -> Span {
    let location = |byte: usize| Location::new(1, byte as u64 + 1);
    Span::new(location(bytes.start), location(bytes.end))
}

impl Mistake {
    pub(super) fn new(message: impl ToString) -> Self {
        Error::Invalid(message.to_string()).into()
    }

    pub(super) fn unsupported(what: impl std::fmt::Display) -> Self {
        Self::new(format!("{what} is not supported"))
    }

    /// Blames `span`, unless something inside it is blamed already.
    pub(super) fn at(mut self, span: impl FnOnce() -> Span) -> Self {
        if self.span.is_none() {
            self.span = Some(span()).filter(|span| *span != Span::empty());
        }
        self
    }

    /// Forgets the place, which lies in other text than the statement's.
    pub(super) fn elsewhere(self) -> Self {
        Self { span: None, ..self }
    }

    pub(super) fn against(self, sql: &str) -> Error {
        match (*self.cause, self.span) {
            (cause @ (Error::Invalid(_) | Error::NotFound(_) | Error::Engine(_)), Some(span)) => {
                let byte = |location: Location| {
                    sql.floor_char_boundary(location.column.saturating_sub(1) as usize)
                };
                let span = byte(span.start)..byte(span.end).max(byte(span.start));
                SqlError { message: cause.to_string(), sql: sql.to_owned(), span }.into()
            }
            (cause, _) => cause,
        }
    }
}

impl From<Error> for Mistake {
    fn from(cause: Error) -> Self {
        Self { cause: Box::new(cause), span: None }
    }
}

impl From<DataFusionError> for Mistake {
    fn from(error: DataFusionError) -> Self {
        Error::from(error).into()
    }
}

impl From<ArrowError> for Mistake {
    fn from(error: ArrowError) -> Self {
        Error::from(error).into()
    }
}

impl From<ParserError> for Mistake {
    fn from(error: ParserError) -> Self {
        let (ParserError::TokenizerError(message) | ParserError::ParserError(message)) = error
        else {
            return Self::new(format!(
                "The SQL is nested deeper than the limit of {}",
                super::limits::NESTING
            ));
        };
        let place = message.rsplit_once(" at Line: 1, Column: ");
        let byte = place.and_then(|(_, column)| column.parse::<usize>().ok()?.checked_sub(1));
        let mistake = Self::new(format!(
            "Syntax error: {}",
            place.map_or(message.as_str(), |(message, _)| message)
        ));
        mistake.at(|| byte.map_or(Span::empty(), |byte| span_of(byte..byte + 1)))
    }
}
