//! A store whose storage fails at each call in turn.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use async_trait::async_trait;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use serde_json::json;
use slotlog::Store;

use crate::support::{archive, change, import, try_import};

#[derive(Debug, Clone, Copy, PartialEq)]
enum Fault {
    Error,
    /// The call takes effect, and then fails.
    LostReply,
    /// Each write fails from then on.
    FullDisk,
    /// Each call fails from then on.
    Outage,
}

#[derive(Debug, Clone)]
struct Faulty {
    inner: Arc<InMemory>,
    fault: Fault,
    /// How many more calls go well.
    calls_left: Arc<AtomicI64>,
}

impl Faulty {
    async fn call<T>(&self, writes: bool, call: impl Future<Output = Result<T>>) -> Result<T> {
        let left = self.calls_left.fetch_sub(1, Ordering::SeqCst);
        match self.fault {
            Fault::Error if left == 0 => {}
            Fault::LostReply if left == 0 => drop(call.await),
            Fault::FullDisk if left <= 0 && writes => {}
            Fault::Outage if left <= 0 => {}
            _ => return call.await,
        }
        Err(object_store::Error::Generic {
            store: "faulty",
            source: format!("{:?}", self.fault).into(),
        })
    }

    fn stream<T: Send + 'static>(
        &self,
        items: BoxStream<'static, Result<T>>,
    ) -> BoxStream<'static, Result<T>> {
        let this = self.clone();
        let all = async move { this.call(false, items.try_collect::<Vec<T>>()).await };
        stream::once(all).map_ok(|all| stream::iter(all).map(Ok)).try_flatten().boxed()
    }
}

impl std::fmt::Display for Faulty {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?}", self.fault)
    }
}

#[async_trait]
impl ObjectStore for Faulty {
    async fn put_opts(
        &self,
        path: &Path,
        bytes: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        self.call(true, self.inner.put_opts(path, bytes, options)).await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.call(true, self.inner.put_multipart_opts(path, options)).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.call(false, self.inner.get_opts(path, options)).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        self.stream(self.inner.delete_stream(paths))
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.stream(self.inner.list(prefix))
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.call(false, self.inner.list_with_delimiter(prefix)).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.call(true, self.inner.copy_opts(from, to, options)).await
    }
}

fn rows(seconds: std::ops::Range<u32>) -> Vec<serde_json::Value> {
    seconds.map(|second| change("r", "UPDATE", &format!("2026-01-01 00:00:{second:02}"))).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_fault_at_any_call_leaves_all_of_a_commit_or_none() {
    let open = async |objects: Arc<dyn ObjectStore>| {
        let store = Store::open_object_store(objects).await?;
        Ok::<_, slotlog::Error>(store.with_block_rows(8).with_history(chrono::TimeDelta::zero()))
    };
    let count = async |store: &Store| {
        let sql =
            "SELECT count(*), count(DISTINCT change_timestamp) FROM slotlog.reservation_changes";
        archive(store, sql).await.concat()
    };
    let before = Arc::new(InMemory::new());
    for seconds in [10..13, 14..17] {
        import(&open(Arc::clone(&before) as _).await.unwrap(), &rows(seconds)).await;
    }
    let file = json!(rows(16..24)).to_string().replace(":00:16", ":00:13");
    let faults = [Fault::Error, Fault::LostReply, Fault::FullDisk, Fault::Outage];
    for (fault, compacts) in itertools::iproduct!(faults, [false, true]) {
        let work = async |store: &Store| match compacts {
            true => store.compact().await.map(drop),
            false => try_import(store, &*file).await.map(drop),
        };
        let all = if compacts { "6|6" } else { "14|14" };
        for calls in 0.. {
            let (inner, calls_left) = (Arc::new(before.fork()), Arc::new(AtomicI64::new(calls)));
            let faulty =
                Faulty { inner: Arc::clone(&inner), fault, calls_left: Arc::clone(&calls_left) };
            let outcome = async { work(&open(Arc::new(faulty)).await?).await }.await;

            let store = open(inner).await.unwrap();
            let (held, case) =
                (count(&store).await, format!("{fault:?} after {calls} calls: {outcome:?}"));
            assert!(held == all || held == "6|6" && outcome.is_err(), "{held}, {case}");
            assert!(store.check().await.unwrap().faults.is_empty(), "{case}");
            work(&store).await.unwrap();
            assert_eq!(count(&store).await, all, "{case}");
            if calls_left.load(Ordering::SeqCst) >= 0 {
                assert!(calls > 10 && outcome.is_ok(), "{case}");
                break;
            }
        }
    }
}
