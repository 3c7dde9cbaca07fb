//! Flight SQL's calls. One call plans an answer and gives a ticket for it; a second redeems that.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use arrow_flight::decode::FlightRecordBatchStream;
use arrow_flight::error::FlightError;
use arrow_flight::sql::server::{FlightSqlService, PeekableFlightDataStream};
use arrow_flight::sql::{self, Command, ProstMessageExt};
use arrow_flight::{
    Action, FlightDescriptor, FlightEndpoint, FlightInfo, HandshakeRequest, HandshakeResponse,
    Ticket,
};
use bytes::Bytes;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use datafusion::dataframe::DataFrame;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use prost::Message;
use tokio::time::Instant;
use tonic::{Request, Response, Status, Streaming};

use super::auth::{self, caller};
use super::metadata;
use super::results::{Limits, Messages, encode, schema_of};
use super::statement::Statement;
use crate::error::Error;
use crate::session::Session;

const TICKET_LIFE: Duration = Duration::from_secs(60);
const TICKETS_PER_TOKEN: usize = 1024;

type Call = Request<FlightDescriptor>;
type Info = Result<Response<FlightInfo>, Status>;

pub(super) struct Service {
    limits: Limits,
    offers: Mutex<HashMap<Bytes, Offer>>,
}

/// An answer whose ticket is not yet redeemed.
struct Offer {
    to: Arc<Session>,
    until: Instant,
    answer: Answer,
}

enum Answer {
    Query(Box<(DataFrame, Session)>),
    Metadata(RecordBatch),
}

impl Service {
    pub(super) fn new(limits: Limits) -> Self {
        Self { limits, offers: Mutex::default() }
    }

    fn open_offers(&self) -> parking_lot::MutexGuard<'_, HashMap<Bytes, Offer>> {
        let (mut offers, now) = (self.offers.lock(), Instant::now());
        offers.retain(|_, offer| offer.until > now);
        offers
    }

    async fn offer_query(&self, statement: Statement, call: Call) -> Info {
        let mut session = caller(&call)?.fork();
        let query = self.limits.run(statement.plan(&mut session)).await?;
        self.offer(&schema_of(&query), Answer::Query(Box::new((query, session))), call)
    }

    async fn offer_metadata(&self, command: Command, call: Call) -> Info {
        let rows = metadata::answer(command, caller(&call)?.catalog()).await?;
        self.offer(&rows.schema(), Answer::Metadata(rows), call)
    }

    fn offer(&self, schema: &Schema, answer: Answer, call: Call) -> Info {
        let (to, mut offers) = (caller(&call)?, self.open_offers());
        if offers.values().filter(|offer| Arc::ptr_eq(&offer.to, &to)).count() >= TICKETS_PER_TOKEN
        {
            return Err(Status::resource_exhausted(format!(
                "{TICKETS_PER_TOKEN} results of this token wait to be read"
            )));
        }
        let handle = Bytes::copy_from_slice(uuid::Uuid::new_v4().as_bytes());
        offers.insert(handle.clone(), Offer { to, until: Instant::now() + TICKET_LIFE, answer });
        let ticket =
            sql::TicketStatementQuery { statement_handle: handle }.as_any().encode_to_vec();
        let info = FlightInfo::new().try_with_schema(schema).map_err(Error::from)?;
        let endpoint = FlightEndpoint::new().with_ticket(Ticket::new(ticket));
        Ok(Response::new(info.with_endpoint(endpoint).with_descriptor(call.into_inner())))
    }
}

#[tonic::async_trait]
impl FlightSqlService for Service {
    type FlightService = Self;

    async fn do_handshake(
        &self,
        call: Request<Streaming<HandshakeRequest>>,
    ) -> Result<Response<BoxStream<'static, Result<HandshakeResponse, Status>>>, Status> {
        let bearer = auth::token(&call).and_then(|token| format!("Bearer {token}").parse().ok());
        let mut reply = Response::new(stream::iter([Ok(HandshakeResponse::default())]).boxed());
        reply.metadata_mut().insert("authorization", bearer.ok_or_else(auth::refusal)?);
        Ok(reply)
    }

    async fn get_flight_info_statement(
        &self,
        asked: sql::CommandStatementQuery,
        call: Call,
    ) -> Info {
        self.offer_query(Statement::new(asked.query), call).await
    }

    async fn do_get_statement(
        &self,
        ticket: sql::TicketStatementQuery,
        call: Request<Ticket>,
    ) -> Result<Response<Messages>, Status> {
        let (caller, handle, mut offers) =
            (caller(&call)?, ticket.statement_handle, self.open_offers());
        let is_own = offers.get(&handle).is_some_and(|offer| Arc::ptr_eq(&offer.to, &caller));
        match is_own.then(|| offers.remove(&handle)).flatten().map(|offer| offer.answer) {
            Some(Answer::Query(query)) => Ok(Response::new(self.limits.stream(query.0, query.1))),
            Some(Answer::Metadata(rows)) => {
                Ok(Response::new(encode(rows.schema(), stream::iter([Ok(rows)]))))
            }
            None => {
                Err(Status::not_found("a ticket is good once, for a minute; run the query again"))
            }
        }
    }

    async fn do_action_create_prepared_statement(
        &self,
        asked: sql::ActionCreatePreparedStatementRequest,
        call: Request<Action>,
    ) -> Result<sql::ActionCreatePreparedStatementResult, Status> {
        let (statement, mut session) = (Statement::new(asked.query), caller(&call)?.fork());
        let query = self.limits.run(statement.describe(&mut session)).await?;
        let bytes =
            |schema: &Schema| Ok::<_, Error>(FlightInfo::new().try_with_schema(schema)?.schema);
        Ok(sql::ActionCreatePreparedStatementResult {
            prepared_statement_handle: statement.handle(),
            dataset_schema: query
                .map(|query| bytes(&schema_of(&query)))
                .transpose()?
                .unwrap_or_default(),
            parameter_schema: bytes(&statement.parameters()?)?,
        })
    }

    async fn do_put_prepared_statement_query(
        &self,
        asked: sql::CommandPreparedStatementQuery,
        call: Request<PeekableFlightDataStream>,
    ) -> Result<sql::DoPutPreparedStatementResult, Status> {
        let mut statement = Statement::from_handle(asked.prepared_statement_handle)?;
        // A message with only a descriptor in it may come first.
        let messages =
            call.into_inner().try_filter(|own| std::future::ready(!own.data_header.is_empty()));
        let batches =
            FlightRecordBatchStream::new_from_flight_data(messages.map_err(FlightError::from));
        // A second batch is enough to show that there are too many rows.
        statement.bind(&batches.take(2).try_collect::<Vec<_>>().await?)?;
        Ok(sql::DoPutPreparedStatementResult {
            prepared_statement_handle: Some(statement.handle()),
        })
    }

    async fn get_flight_info_prepared_statement(
        &self,
        asked: sql::CommandPreparedStatementQuery,
        call: Call,
    ) -> Info {
        self.offer_query(Statement::from_handle(asked.prepared_statement_handle)?, call).await
    }

    async fn do_action_close_prepared_statement(
        &self,
        _: sql::ActionClosePreparedStatementRequest,
        _: Request<Action>,
    ) -> Result<(), Status> {
        Ok(())
    }

    async fn get_flight_info_catalogs(&self, asked: sql::CommandGetCatalogs, call: Call) -> Info {
        self.offer_metadata(Command::CommandGetCatalogs(asked), call).await
    }

    async fn get_flight_info_schemas(&self, asked: sql::CommandGetDbSchemas, call: Call) -> Info {
        self.offer_metadata(Command::CommandGetDbSchemas(asked), call).await
    }

    async fn get_flight_info_tables(&self, asked: sql::CommandGetTables, call: Call) -> Info {
        self.offer_metadata(Command::CommandGetTables(asked), call).await
    }

    async fn get_flight_info_table_types(
        &self,
        asked: sql::CommandGetTableTypes,
        call: Call,
    ) -> Info {
        self.offer_metadata(Command::CommandGetTableTypes(asked), call).await
    }

    async fn get_flight_info_sql_info(&self, asked: sql::CommandGetSqlInfo, call: Call) -> Info {
        self.offer_metadata(Command::CommandGetSqlInfo(asked), call).await
    }

    async fn get_flight_info_xdbc_type_info(
        &self,
        asked: sql::CommandGetXdbcTypeInfo,
        call: Call,
    ) -> Info {
        self.offer_metadata(Command::CommandGetXdbcTypeInfo(asked), call).await
    }

    async fn get_flight_info_primary_keys(
        &self,
        asked: sql::CommandGetPrimaryKeys,
        call: Call,
    ) -> Info {
        self.offer_metadata(Command::CommandGetPrimaryKeys(asked), call).await
    }

    async fn get_flight_info_exported_keys(
        &self,
        asked: sql::CommandGetExportedKeys,
        call: Call,
    ) -> Info {
        self.offer_metadata(Command::CommandGetExportedKeys(asked), call).await
    }

    async fn get_flight_info_imported_keys(
        &self,
        asked: sql::CommandGetImportedKeys,
        call: Call,
    ) -> Info {
        self.offer_metadata(Command::CommandGetImportedKeys(asked), call).await
    }

    async fn get_flight_info_cross_reference(
        &self,
        asked: sql::CommandGetCrossReference,
        call: Call,
    ) -> Info {
        self.offer_metadata(Command::CommandGetCrossReference(asked), call).await
    }

    async fn register_sql_info(&self, _: i32, _: &sql::SqlInfo) {}
}
