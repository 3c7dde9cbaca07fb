//! Checks a store, goes back to an earlier commit, and removes what nothing can need.

use std::collections::HashSet;

use chrono::{DateTime, Utc};
use futures::{StreamExt, stream};

use super::Store;
use super::manifest::{self, DATA_FOLDER, Manifest, SegmentEntry};
use crate::error::{Error, Result};

/// What a [check](Store::check) found.
#[derive(Debug)]
#[non_exhaustive]
pub struct Checked {
    /// The commit that was checked.
    pub commit: u64,
    /// How many files it has.
    pub files: usize,
    /// One for each file that is not as it was written.
    pub faults: Vec<Error>,
}

impl Store {
    /// Reads every file of the newest commit, and compares it with its checksum.
    pub async fn check(&self) -> Result<Checked> {
        let snapshot = self.snapshot().await?;
        self.require_created(&snapshot)?;
        Ok(self.check_files(&snapshot.manifest).await)
    }

    async fn check_files(&self, manifest: &Manifest) -> Checked {
        let files = Vec::from_iter(manifest.segments.iter().flat_map(SegmentEntry::files));
        let (commit, count, storage) = (manifest.number, files.len(), &self.shared.storage);
        let faults = stream::iter(files)
            .map(|(path, whole)| async move { storage.verify(&path, whole).await.err() })
            .buffered(4)
            .filter_map(std::future::ready);
        Checked { commit, files: count, faults: faults.collect().await }
    }

    /// Makes the store hold what it held after `commit`, where 0 is the empty store.
    ///
    /// That must have been the newest commit at some time in the last seven days. Going back is a
    /// commit too, so it can be undone: the number returned is the commit to go back to for that.
    pub async fn restore(&self, commit: u64) -> Result<u64> {
        let storage = &self.shared.storage;
        let newest = storage.newest_number(0).await?;
        if newest == 0 {
            self.require_created(&Default::default())?;
        }
        if commit > newest {
            return Err(Error::NotFound(format!("Commit {commit}; the newest is {newest}")));
        }
        let too_old = || {
            let days = self.history.num_days();
            Error::Invalid(format!(
                "commit {commit} was replaced over {days} days ago, and cannot be restored"
            ))
        };
        match storage.manifest(commit + 1).await {
            Ok(Some(next)) if next.time < Utc::now() - self.history => return Err(too_old()),
            Ok(None) if commit + 1 < newest => return Err(too_old()),
            // Damage to a later commit is a reason to go back.
            Ok(_) | Err(Error::Damaged { .. }) => {}
            Err(error) => return Err(error),
        }
        let target = match commit {
            0 => Manifest::default(),
            _ => storage.manifest(commit).await?.ok_or_else(too_old)?,
        };
        if let Some(fault) = self.check_files(&target).await.faults.into_iter().next() {
            return Err(fault);
        }
        loop {
            let (newest, summary) =
                (storage.newest_number(0).await?, format!("restore: commit {commit}"));
            if let Err(newer @ Error::NewerFormat { .. }) = storage.manifest(newest).await {
                return Err(newer);
            }
            let Manifest { segments, pulls, .. } = target.clone();
            if self.publish_manifest(Manifest::after(newest, summary, segments, pulls)).await? {
                return Ok(newest);
            }
        }
    }

    /// Cleans up after the first commit of a day. `base` is the commit before.
    pub(super) async fn clean_daily(&self, base: &Manifest) -> Result<()> {
        let is_due = base.number > 0 && base.time.date_naive() != Utc::now().date_naive();
        if is_due { self.clean().await } else { Ok(()) }
    }

    /// Removes the files that no reader and no restore can need.
    pub(super) async fn clean(&self) -> Result<()> {
        let storage = &self.shared.storage;
        // The margin is for a restore that is under way, and for clocks that differ.
        let cutoff: DateTime<Utc> = Utc::now() - self.history * 8 / 7;
        let is_old = |(_, written): &(_, DateTime<Utc>)| *written < cutoff;
        let mut unneeded =
            Vec::from_iter(storage.list(DATA_FOLDER).await?.into_iter().filter(is_old));
        let mut numbers = Vec::new();
        for file in storage.list(manifest::FOLDER).await? {
            match file.0.filename().and_then(Manifest::number_of) {
                Some(number) => numbers.push(number),
                None => unneeded.extend(Some(file).filter(is_old)),
            }
        }
        numbers.sort_unstable();

        let (mut needed, mut first_kept, mut replaced_at) = (HashSet::new(), u64::MAX, None);
        for &number in numbers.iter().rev() {
            if replaced_at.is_none_or(|time| time >= cutoff) || storage.is_held(number) {
                // Another process is cleaning up, if it has gone.
                let Some(kept) = storage.manifest(number).await? else {
                    return Ok(());
                };
                needed
                    .extend(kept.segments.iter().flat_map(SegmentEntry::files).map(|file| file.0));
                (first_kept, replaced_at) = (number, Some(kept.time));
            }
        }
        for &number in numbers.iter().take_while(|&&number| number < first_kept) {
            storage.remove(&Manifest::path(number)).await?;
        }
        for (file, _) in unneeded {
            if !numbers.is_empty() && is_ours(&file) && !needed.contains(&file) {
                storage.remove(&file).await?;
            }
        }
        Ok(())
    }
}

/// Whether a file has a name that a writer gives. The store may share its folder with others' files.
fn is_ours(file: &object_store::path::Path) -> bool {
    let parts = file.filename().and_then(|name| name.split_once('.'));
    let is_id = |id: &str| id.len() == 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    file.parts().count() == 2
        && parts.is_some_and(|(id, ending)| {
            is_id(id)
                && ["runs.parquet", "steps.parquet", "staged"]
                    .iter()
                    .any(|own| ending.starts_with(own))
        })
}
