//! A statement with its parameters. It is its own handle, so the server keeps nothing for it.

use bytes::Bytes;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::common::ScalarValue;
use datafusion::dataframe::DataFrame;
use prost::Message;

use crate::error::{Error, Result};
use crate::googlesql::parameter_names;
use crate::session::Session;

#[derive(Clone, Message)]
pub(super) struct Statement {
    #[prost(string, tag = "1")]
    sql: String,
    /// One row of values, as an IPC stream.
    #[prost(bytes = "vec", optional, tag = "2")]
    values: Option<Vec<u8>>,
}

impl Statement {
    pub(super) fn new(sql: String) -> Self {
        Self { sql, values: None }
    }

    pub(super) fn from_handle(handle: Bytes) -> Result<Self> {
        Self::decode(handle).map_err(|_| Error::NotFound("That prepared statement".to_owned()))
    }

    pub(super) fn handle(&self) -> Bytes {
        self.encode_to_vec().into()
    }

    /// A parameter has the type of its value, so any may be sent. A STRING may stand for a time.
    pub(super) fn parameters(&self) -> Result<Schema> {
        let names = parameter_names(&self.sql)?.into_iter();
        Ok(Schema::new(Vec::from_iter(names.map(|name| Field::new(name, DataType::Utf8, true)))))
    }

    pub(super) fn bind(&mut self, batches: &[RecordBatch]) -> Result<()> {
        let wanted = self.parameters()?.fields().len();
        let rows = Vec::from_iter(batches.iter().filter(|batch| batch.num_rows() > 0));
        self.values = match rows[..] {
            [] if wanted == 0 => None,
            [row] if row.num_rows() == 1 && row.num_columns() == wanted => {
                let mut writer = StreamWriter::try_new(Vec::new(), row.schema_ref())?;
                writer.write(row)?;
                Some(writer.into_inner()?)
            }
            _ => {
                return Err(Error::Invalid(format!(
                    "the statement takes one row of {wanted} parameters"
                )));
            }
        };
        Ok(())
    }

    /// Runs the script up to its last query. Values go by name if they have the parameters' names,
    /// and otherwise in the order in which the parameters first appear.
    pub(super) async fn plan(&self, session: &mut Session) -> Result<DataFrame> {
        if let Some(values) = &self.values {
            let names = parameter_names(&self.sql)?;
            for row in StreamReader::try_new(values.as_slice(), None)? {
                let row = row?;
                let named = names.iter().map(|name| row.column_by_name(name));
                let named: Option<Vec<_>> = named.collect();
                let columns = named.unwrap_or_else(|| row.columns().iter().collect());
                for (name, column) in names.iter().zip(columns).filter(|_| row.num_rows() > 0) {
                    session.set_parameter(name, ScalarValue::try_from_array(column, 0)?)?;
                }
            }
        }
        session.sql(&self.sql).await
    }

    /// The query as it would be with NULL for each parameter, if that makes one.
    pub(super) async fn describe(&self, session: &mut Session) -> Result<Option<DataFrame>> {
        let names = parameter_names(&self.sql)?;
        names.iter().try_for_each(|name| session.set_parameter(name, ScalarValue::Null))?;
        // A mistake of syntax is one whatever the values.
        session.script(&self.sql)?;
        match session.sql(&self.sql).await {
            Err(Error::Sql(_) | Error::Engine(_)) if !names.is_empty() => Ok(None),
            query => query.map(Some),
        }
    }
}
