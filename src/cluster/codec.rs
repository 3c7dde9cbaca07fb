//! Writes our scans and functions into Ballista's plans, and reads them out.

use std::collections::VecDeque;
use std::sync::Arc;

use ballista_core::serde::BallistaPhysicalExtensionCodec;
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{AggregateUDF, ScalarUDF, WindowUDF};
use datafusion::physical_plan::displayable;
use datafusion_proto::physical_plan::{
    AsExecutionPlan, PhysicalExtensionCodec, PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf::PhysicalPlanNode;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Recipe;
use super::share::{Plan, ShareExec, for_cluster};
use crate::provider::HideConstantsExec;
use crate::store::Store;

/// A scheduler must keep the plan of each job that is under way.
const PLANS_KEPT: usize = 256;

/// Ballista's own nodes never begin with either byte.
const SHARE: u8 = 0;
const HIDE_CONSTANTS: u8 = 1;

/// What DataFusion cannot encode.
#[derive(Debug, Clone)]
enum Part {
    Scan(Plan),
    Scalar(ScalarUDF),
    Aggregate(AggregateUDF),
    Window(WindowUDF),
}

impl Part {
    fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Scan(a), Self::Scan(b)) => Arc::ptr_eq(a, b),
            (Self::Scalar(a), Self::Scalar(b)) => Arc::ptr_eq(a.inner(), b.inner()),
            (Self::Aggregate(a), Self::Aggregate(b)) => Arc::ptr_eq(a.inner(), b.inner()),
            (Self::Window(a), Self::Window(b)) => Arc::ptr_eq(a.inner(), b.inner()),
            _ => false,
        }
    }
}

/// What is sent for a [`Part`].
#[derive(Serialize, Deserialize)]
struct Reference {
    recipe: Recipe,
    checksum: u32,
    place: usize,
}

#[derive(Debug)]
struct Made {
    recipe: Recipe,
    /// Of the plan as EXPLAIN shows it, and of slotlog's version.
    checksum: u32,
    /// In the order in which encoding meets them.
    parts: Vec<Part>,
}

#[derive(Debug)]
pub(super) struct Codec {
    store: Store,
    /// The latest used is first.
    made: Mutex<VecDeque<Arc<Made>>>,
    /// Set in a codec that only lists the parts of a plan.
    met: Option<Mutex<Vec<Part>>>,
    ballista: BallistaPhysicalExtensionCodec,
}

impl Codec {
    pub(super) fn new(store: &Store) -> Self {
        Self {
            store: store.clone(),
            made: Mutex::default(),
            met: None,
            ballista: Default::default(),
        }
    }

    /// Readies `plan`, which `recipe` gave, to be encoded. It is `None` if it reads no store.
    pub(super) fn learn(&self, recipe: &Recipe, plan: Plan) -> Result<Option<Plan>> {
        let shared = for_cluster(plan)?;
        let lister = Self { met: Some(Mutex::default()), ..Self::new(&self.store) };
        PhysicalPlanNode::try_from_physical_plan(Arc::clone(&shared.data), &lister)?;
        let text =
            format!("{}{}", env!("CARGO_PKG_VERSION"), displayable(&*shared.data).indent(true));
        let (checksum, parts) = (
            crc32fast::hash(unnumbered(&text).as_bytes()),
            lister.met.unwrap_or_default().into_inner(),
        );
        let mut made = self.made.lock();
        made.truncate(PLANS_KEPT - 1);
        made.push_front(Arc::new(Made { recipe: recipe.clone(), checksum, parts }));
        Ok(shared.transformed.then_some(shared.data))
    }

    fn known(&self, recipe: &Recipe) -> Option<Arc<Made>> {
        let mut made = self.made.lock();
        let place = made.iter().position(|own| own.recipe == *recipe)?;
        made.make_contiguous()[..=place].rotate_right(1);
        made.front().cloned()
    }

    fn write(&self, part: Part, bytes: &mut Vec<u8>) -> Result<()> {
        if let Some(met) = &self.met {
            met.lock().push(part);
            return Ok(());
        }
        let reference = self.made.lock().iter().find_map(|made| {
            let place = made.parts.iter().position(|own| own.is(&part))?;
            Some(Reference { recipe: made.recipe.clone(), checksum: made.checksum, place })
        });
        // Any other function is a host's or Ballista's, and goes by its name.
        let written = reference.map(|reference| serde_json::to_writer(bytes, &reference));
        written.transpose().map(drop).map_err(|error| exec_datafusion_err!("{error}"))
    }

    fn read(&self, bytes: &[u8]) -> Result<Part> {
        let Reference { recipe, checksum, place } =
            serde_json::from_slice(bytes).map_err(|error| {
                exec_datafusion_err!("a plan is not of this version of slotlog: {error}")
            })?;
        if self.known(&recipe).is_none() {
            let plan = async { recipe.query(&self.store).await?.create_physical_plan().await };
            let plan =
                tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(plan))?;
            self.learn(&recipe, plan)?;
        }
        let made = self.known(&recipe).filter(|made| made.checksum == checksum);
        made.and_then(|made| made.parts.get(place).cloned()).ok_or_else(|| {
            exec_datafusion_err!(
                "a node made another plan than the client; all must run one version of slotlog"
            )
        })
    }
}

/// Without the numbers in names such as `SELECT_ELEMENTS#7`, which each process counts for itself.
fn unnumbered(text: &str) -> String {
    text.split('#').map(|part| part.trim_start_matches(|c: char| c.is_ascii_digit())).collect()
}

impl PhysicalExtensionCodec for Codec {
    fn try_encode(
        &self,
        node: Plan,
        bytes: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        if let Some(share) = node.downcast_ref::<ShareExec>() {
            bytes.push(SHARE);
            self.write(Part::Scan(Arc::clone(&share.scan)), bytes)
        } else if node.is::<HideConstantsExec>() {
            bytes.push(HIDE_CONSTANTS);
            Ok(())
        } else {
            self.ballista.try_encode(node, bytes, converter)
        }
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Plan],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        match (bytes, inputs) {
            ([HIDE_CONSTANTS], [input]) => Ok(HideConstantsExec::over(input)),
            ([SHARE, reference @ ..], [numbers]) => match self.read(reference)? {
                Part::Scan(scan) => Ok(ShareExec::of(scan, Arc::clone(numbers))),
                _ => exec_err!("a plan names no scan"),
            },
            _ => self.ballista.try_decode(bytes, inputs, context, converter),
        }
    }

    fn try_encode_udf(&self, function: &ScalarUDF, bytes: &mut Vec<u8>) -> Result<()> {
        self.write(Part::Scalar(function.clone()), bytes)
    }

    fn try_decode_udf(&self, name: &str, bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
        match self.read(bytes)? {
            Part::Scalar(function) if unnumbered(function.name()) == unnumbered(name) => {
                Ok(Arc::new(function))
            }
            _ => exec_err!("a plan has no function {name}"),
        }
    }

    fn try_encode_udaf(&self, function: &AggregateUDF, bytes: &mut Vec<u8>) -> Result<()> {
        self.write(Part::Aggregate(function.clone()), bytes)
    }

    fn try_decode_udaf(&self, name: &str, bytes: &[u8]) -> Result<Arc<AggregateUDF>> {
        match self.read(bytes)? {
            Part::Aggregate(function) if function.name() == name => Ok(Arc::new(function)),
            _ => exec_err!("a plan has no aggregate {name}"),
        }
    }

    fn try_encode_udwf(&self, function: &WindowUDF, bytes: &mut Vec<u8>) -> Result<()> {
        self.write(Part::Window(function.clone()), bytes)
    }

    fn try_decode_udwf(&self, name: &str, bytes: &[u8]) -> Result<Arc<WindowUDF>> {
        match self.read(bytes)? {
            Part::Window(function) if function.name() == name => Ok(Arc::new(function)),
            _ => exec_err!("a plan has no window function {name}"),
        }
    }
}
