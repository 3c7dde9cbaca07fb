//! The store's files, over `object_store`, with the syncing that a local disk needs.

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path as FsPath, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use chrono::{DateTime, Utc};
use futures::TryStreamExt;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};

use super::manifest::{self, Extent, Manifest};
use crate::error::{Error, Result};

/// This many bytes of a local file are read sooner than another thread is woken to read them.
const SMALL_READ: u64 = 256 << 10;

/// Holds the number of a recent commit, so that the loss of the newest manifest does not go unseen.
const HEAD: &str = "head";

const MISSING: &str = "it is missing";
const CUT_SHORT: &str = "it is cut short";

#[derive(Debug)]
pub(super) struct Storage {
    objects: Arc<dyn ObjectStore>,
    /// Set for a folder on this machine. `object_store` never syncs such files, so we do.
    folder: Option<PathBuf>,
    /// Where the user said that it is, if anywhere.
    pub location: Option<String>,
}

impl Storage {
    pub(super) fn new(objects: Arc<dyn ObjectStore>) -> Self {
        Self { objects, folder: None, location: None }
    }

    /// A folder, or a URL.
    pub(super) fn at(place: &FsPath) -> Result<Self> {
        match place.to_str().filter(|place| place.contains("://")) {
            Some(url) => {
                Ok(Self { location: Some(url.to_owned()), ..Self::new(super::bucket::open(url)?) })
            }
            None => Self::local(place),
        }
    }

    /// Files in a folder, which the first write creates.
    fn local(folder: &FsPath) -> Result<Self> {
        let folder = resolve(folder).map_err(|cause| Error::io(folder, cause))?;
        let prefix = Path::from_absolute_path(&folder).map_err(object_store::Error::from)?;
        let objects = object_store::prefix::PrefixStore::new(LocalFileSystem::new(), prefix);
        let location = Some(folder.display().to_string());
        Ok(Self { objects: Arc::new(objects), folder: Some(folder), location })
    }

    /// Reads part of a file, and checks that it is what was written.
    pub(super) async fn read(&self, path: &Path, extent: Extent) -> Result<Bytes> {
        let bytes = match &self.folder {
            Some(folder) if extent.bytes <= SMALL_READ => read_at_once(folder, path, extent)?,
            _ => self.fetch(path, extent).await?,
        };
        if (bytes.len() as u64) < extent.bytes {
            return Err(Error::damaged(path, CUT_SHORT));
        } else if crc32fast::hash(&bytes) != extent.crc32 {
            return Err(Error::damaged(path, "its checksum is wrong"));
        }
        Ok(bytes)
    }

    /// Checks the whole of a file.
    pub(super) async fn verify(&self, path: &Path, whole: Extent) -> Result<()> {
        self.read(path, whole).await?;
        match self.objects.head(path).await?.size == whole.bytes {
            true => Ok(()),
            false => Err(Error::damaged(path, "it has grown")),
        }
    }

    async fn fetch(&self, path: &Path, extent: Extent) -> Result<Bytes> {
        let range = extent.offset..extent.offset + extent.bytes;
        match self.objects.get_range(path, range.clone()).await {
            Ok(bytes) => Ok(bytes),
            Err(object_store::Error::NotFound { .. }) => Err(Error::damaged(path, MISSING)),
            Err(error) => match self.objects.head(path).await {
                Ok(file) if file.size < range.end => Err(Error::damaged(path, CUT_SHORT)),
                _ => Err(error.into()),
            },
        }
    }

    /// Writes a new file, durably.
    pub(super) async fn write(&self, path: &Path, bytes: Vec<u8>) -> Result<()> {
        self.objects.put(path, bytes.into()).await?;
        self.sync(path).await
    }

    /// Removes a file that no manifest names. A failure only wastes space.
    pub(super) async fn discard(&self, path: &Path) {
        self.remove(path).await.ok();
    }

    pub(super) async fn remove(&self, path: &Path) -> Result<()> {
        match self.folder.as_ref().map(|root| root.join(path.as_ref())) {
            Some(file) => fs::remove_file(&file).or_else(|cause| match cause.kind() {
                ErrorKind::NotFound => Ok(()),
                _ => Err(Error::io(file, cause)),
            }),
            None => match self.objects.delete(path).await {
                Err(object_store::Error::NotFound { .. }) => Ok(()),
                other => Ok(other?),
            },
        }
    }

    /// Makes `manifest` the newest, unless another writer has taken its number.
    pub(super) async fn publish(&self, manifest: &Manifest) -> Result<bool> {
        let path = Manifest::path(manifest.number);
        let outcome = if self.folder.is_some() {
            // Its bytes must be on disk before its name is.
            let staged = Path::from(format!("{}/{}.staged", manifest::FOLDER, manifest.id));
            self.write(&staged, manifest.to_bytes()).await?;
            let linked = self.objects.copy_if_not_exists(&staged, &path).await;
            self.discard(&staged).await;
            linked
        } else {
            let put =
                self.objects.put_opts(&path, manifest.to_bytes().into(), PutMode::Create.into());
            put.await.map(drop)
        };
        if let Err(error) = outcome {
            // The write may have taken effect with only its reply lost.
            match self.manifest(manifest.number).await? {
                Some(found) if found.id == manifest.id => {}
                Some(_) => return Ok(false),
                None => return Err(error.into()),
            }
        }
        self.sync(&path).await?;
        self.objects.put(&HEAD.into(), format!("{}\n", manifest.number).into()).await.ok();
        Ok(true)
    }

    pub(super) async fn manifest(&self, number: u64) -> Result<Option<Manifest>> {
        match self.objects.get(&Manifest::path(number)).await {
            Ok(found) => Manifest::from_bytes(number, &found.bytes().await?).map(Some),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// The newest manifest, if it is newer than number `known`.
    pub(super) async fn newer_manifest(&self, known: u64) -> Result<Option<Manifest>> {
        if let Some(newer) = self.newer_local_manifest(known) {
            return newer;
        }
        match self.newest_number(known).await? {
            number if number == known => Ok(None),
            number => self.manifest(number).await?.ok_or_else(|| lost(number)).map(Some),
        }
    }

    /// The number of the newest commit, which is at least `known`.
    pub(super) async fn newest_number(&self, known: u64) -> Result<u64> {
        let head = match known {
            0 => match self.objects.get(&HEAD.into()).await {
                Err(object_store::Error::NotFound { .. }) => 0,
                found => parse_head(&found?.bytes().await?),
            },
            _ => known,
        };
        let folder = Path::from(manifest::FOLDER);
        let files = self.objects.list_with_offset(Some(&folder), &Manifest::path(known));
        let files: Vec<_> = files.try_collect().await?;
        let numbers =
            files.iter().filter_map(|file| Manifest::number_of(file.location.filename()?));
        Ok(numbers.fold(head, u64::max))
    }

    /// The files in one of the store's folders, with when each was written.
    pub(super) async fn list(&self, folder: &str) -> Result<Vec<(Path, DateTime<Utc>)>> {
        let Some(root) = &self.folder else {
            let files = self.objects.list(Some(&folder.into()));
            return Ok(files
                .map_ok(|file| (file.location, file.last_modified))
                .try_collect()
                .await?);
        };
        // `object_store` hides the temporary files that a killed writer leaves.
        let mut files = Vec::new();
        let entries = match fs::read_dir(root.join(folder)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(files),
            entries => entries.map_err(|cause| Error::io(root, cause))?,
        };
        for entry in entries.flatten() {
            let path = Path::parse(format!("{folder}/{}", entry.file_name().display()));
            let written = entry.metadata().and_then(|own| own.modified());
            files.extend(path.ok().zip(written.ok().map(DateTime::from)));
        }
        Ok(files)
    }

    /// Keeps a commit's files from being removed while the result lives. Only a folder has locks.
    pub(super) fn hold(&self, number: u64) -> Option<File> {
        self.open_manifest(number).filter(|file| file.try_lock_shared().is_ok())
    }

    pub(super) fn is_held(&self, number: u64) -> bool {
        let locked = self.open_manifest(number).map(|file| file.try_lock());
        matches!(locked, Some(Err(TryLockError::WouldBlock)))
    }

    fn open_manifest(&self, number: u64) -> Option<File> {
        File::open(self.folder.as_ref()?.join(Manifest::path(number).as_ref())).ok()
    }

    /// [`Self::newer_manifest`] without waiting, or `None` if the store is not in a local folder.
    ///
    /// Every statement asks, and the usual answer costs two `stat`s.
    pub(super) fn newer_local_manifest(&self, known: u64) -> Option<Result<Option<Manifest>>> {
        let root = self.folder.as_ref()?;
        let file = |number| root.join(Manifest::path(number).as_ref());
        let newest = || -> std::io::Result<u64> {
            // Old manifests are removed in order, so while this one is there the next would be too.
            if known > 0 && !file(known + 1).try_exists()? && file(known).try_exists()? {
                return Ok(known);
            }
            let mut newest = parse_head(&fs::read(root.join(HEAD)).unwrap_or_default());
            match fs::read_dir(root.join(manifest::FOLDER)) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                entries => {
                    for entry in entries? {
                        let number = entry?.file_name().to_str().and_then(Manifest::number_of);
                        newest = newest.max(number.unwrap_or(0));
                    }
                }
            }
            Ok(newest)
        };
        Some(match newest().map_err(|cause| Error::io(root, cause)) {
            Ok(number) if number > known => match fs::read(file(number)) {
                Ok(bytes) => Manifest::from_bytes(number, &bytes).map(Some),
                Err(cause) if cause.kind() == ErrorKind::NotFound => Err(lost(number)),
                Err(cause) => Err(Error::io(file(number), cause)),
            },
            other => other.map(|_| None),
        })
    }

    /// Syncs a local file, and the folders that its write may have changed or created.
    async fn sync(&self, path: &Path) -> Result<()> {
        let Some(root) = &self.folder else {
            return Ok(());
        };
        let file = root.join(path.as_ref());
        let sync = move || {
            let open = File::options().append(true).open(&file);
            open.and_then(|open| open.sync_all()).map_err(|cause| Error::io(&file, cause))?;
            // Only Unix can open a folder. These are the file's, the store's and the store's parent.
            for folder in file.ancestors().skip(1).take(if cfg!(unix) { 3 } else { 0 }) {
                match File::open(folder) {
                    Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(()),
                    open => open.and_then(|open| open.sync_all()),
                }
                .map_err(|cause| Error::io(folder, cause))?;
            }
            Ok(())
        };
        super::blocking(sync).await
    }
}

fn parse_head(bytes: &[u8]) -> u64 {
    String::from_utf8_lossy(bytes).trim().parse().unwrap_or(0)
}

fn lost(number: u64) -> Error {
    Error::damaged(Manifest::path(number), MISSING)
}

fn read_at_once(folder: &FsPath, path: &Path, extent: Extent) -> Result<Bytes> {
    let (place, mut bytes) = (folder.join(path.as_ref()), vec![0; extent.bytes as usize]);
    let read = File::open(&place).and_then(|mut file| {
        file.seek(SeekFrom::Start(extent.offset))?;
        file.read_exact(&mut bytes)
    });
    read.map(|()| bytes.into()).map_err(|cause| match cause.kind() {
        ErrorKind::NotFound => Error::damaged(path, MISSING),
        ErrorKind::UnexpectedEof => Error::damaged(path, CUT_SHORT),
        _ => Error::io(&place, cause),
    })
}

/// An absolute path with no `..` for a folder that may not exist yet.
fn resolve(folder: &FsPath) -> std::io::Result<PathBuf> {
    let folder = std::path::absolute(folder)?;
    match (folder.canonicalize(), folder.parent(), folder.file_name()) {
        (Err(error), Some(parent), Some(name)) if error.kind() == ErrorKind::NotFound => {
            Ok(resolve(parent)?.join(name))
        }
        (resolved, ..) => resolved,
    }
}
