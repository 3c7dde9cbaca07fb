//! Runs queries within the server's limits, and sends their rows in types that every client reads.

use std::sync::Arc;
use std::time::Duration;

use arrow_flight::FlightData;
use arrow_flight::encode::FlightDataEncoderBuilder;
use arrow_flight::error::FlightError;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, FieldRef, Fields, Schema, SchemaRef};
use datafusion::common::runtime::SpawnedTask;
use datafusion::dataframe::DataFrame;
use datafusion::error::DataFusionError;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use tokio::sync::{Semaphore, mpsc};
use tonic::{Code, Status};

use crate::error::{Error, Result};
use crate::provider::record_batch;
use crate::session::Session;

pub(super) type Messages = BoxStream<'static, Result<FlightData, Status>>;

#[derive(Debug, Clone)]
pub(super) struct Limits {
    running: Arc<Semaphore>,
    pub timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self::new(16, Duration::from_secs(600))
    }
}

impl Limits {
    pub(super) fn new(queries: usize, timeout: Duration) -> Self {
        Self { running: Arc::new(Semaphore::new(queries)), timeout }
    }

    /// Does `work` in its turn, unless the time runs out.
    pub(super) async fn run<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T, Status> {
        let in_turn = async {
            let _turn = self.running.acquire().await;
            work.await
        };
        match tokio::time::timeout(self.timeout, in_turn).await {
            Ok(done) => Ok(done?),
            Err(_) => Err(Status::deadline_exceeded(format!(
                "the query passed the server's limit of {:?}",
                self.timeout
            ))),
        }
    }

    /// The query stops when the stream is dropped. It has a task of its own, so that a client who
    /// stops reading loses its turn on time.
    pub(super) fn stream(&self, query: DataFrame, session: Session) -> Messages {
        let (schema, limits) = (schema_of(&query), self.clone());
        let (sender, mut receiver) = mpsc::channel(2);
        let sent = Arc::clone(&schema);
        let send = async move {
            // It holds the memory of the query's temporary tables.
            let _session = session;
            let mut batches = query.execute_stream().await?;
            while let Some(batch) = batches.try_next().await? {
                sender.send(conform(&batch, &sent)?).await.ok();
            }
            Ok(())
        };
        let task = SpawnedTask::spawn(async move { limits.run(send).await });
        let failure = stream::once(task).filter_map(async |ended| {
            ended.unwrap_or_else(|panic| Err(Status::internal(panic.to_string()))).err().map(Err)
        });
        let batches = stream::poll_fn(move |context| receiver.poll_recv(context));
        encode(schema, batches.map(Ok).chain(failure))
    }
}

pub(super) fn encode(
    schema: SchemaRef,
    batches: impl Stream<Item = Result<RecordBatch, Status>> + Send + 'static,
) -> Messages {
    let encoder = FlightDataEncoderBuilder::new().with_schema(schema);
    encoder.build(batches.map_err(FlightError::from)).map_err(Status::from).boxed()
}

pub(super) fn schema_of(query: &DataFrame) -> SchemaRef {
    portable(query.schema().as_arrow())
}

/// Without Arrow's string views, which JDBC and older clients cannot read.
pub(super) fn portable(schema: &Schema) -> SchemaRef {
    fn field(own: &FieldRef) -> FieldRef {
        let data_type = match own.data_type() {
            DataType::Utf8View => DataType::Utf8,
            DataType::BinaryView => DataType::Binary,
            DataType::List(item) => DataType::List(field(item)),
            DataType::Struct(fields) => DataType::Struct(fields.iter().map(field).collect()),
            other => other.clone(),
        };
        Arc::new(own.as_ref().clone().with_data_type(data_type).with_nullable(true))
    }
    Arc::new(Schema::new(Fields::from_iter(schema.fields().iter().map(field))))
}

fn conform(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = batch.columns().iter().zip(schema.fields());
    let columns = columns.map(|(values, field)| cast(values, field.data_type()));
    Ok(record_batch(schema, columns.collect::<Result<_, _>>()?, batch.num_rows())?)
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let cause = match &error {
            Error::Engine(engine) => match engine.find_root() {
                DataFusionError::External(cause) => cause.downcast_ref().unwrap_or(&error),
                DataFusionError::ResourcesExhausted(_) => {
                    return Self::resource_exhausted(error.to_string());
                }
                _ => &error,
            },
            _ => &error,
        };
        let code = match cause {
            Error::Sql(_) | Error::Invalid(_) | Error::Engine(_) => Code::InvalidArgument,
            Error::NotFound(_) => Code::NotFound,
            Error::AccessDenied(_) => Code::PermissionDenied,
            Error::Damaged { .. } => Code::DataLoss,
            _ => Code::Internal,
        };
        // A status travels in a header, and clients drop one that is long.
        Self::new(code, error.to_string().chars().take(1000).collect::<String>())
    }
}
