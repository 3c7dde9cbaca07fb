//! Opens the object storage that a URL names.

use std::sync::Arc;

use object_store::ObjectStore;

use crate::error::{Error, Result};

#[cfg(feature = "cloud")]
pub(super) fn open(url: &str) -> Result<Arc<dyn ObjectStore>> {
    use object_store::aws::{AmazonS3Builder, S3ConditionalPut};
    use object_store::gcp::GoogleCloudStorageBuilder;
    use object_store::path::Path;
    use object_store::prefix::PrefixStore;

    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
    let prefix = Path::parse(prefix).map_err(object_store::Error::from)?;
    match scheme {
        "s3" if !bucket.is_empty() => {
            // A commit depends on this, so no variable may turn it off.
            let s3 = AmazonS3Builder::from_env().with_conditional_put(S3ConditionalPut::ETagMatch);
            Ok(Arc::new(PrefixStore::new(s3.with_bucket_name(bucket).build()?, prefix)))
        }
        "gs" if !bucket.is_empty() => {
            let gcs = GoogleCloudStorageBuilder::from_env().with_bucket_name(bucket);
            Ok(Arc::new(PrefixStore::new(gcs.build()?, prefix)))
        }
        _ => Err(Error::Invalid(format!(
            "{url}: a store is a folder, s3://BUCKET/PREFIX or gs://BUCKET/PREFIX"
        ))),
    }
}

#[cfg(not(feature = "cloud"))]
pub(super) fn open(url: &str) -> Result<Arc<dyn ObjectStore>> {
    Err(Error::Invalid(format!("{url}: a store at a URL needs slotlog's feature `cloud`")))
}
