//! `slotlog check`, `compact` and `restore`.

use crate::args::Options;
use crate::say;

pub(crate) async fn check(options: &Options) -> anyhow::Result<()> {
    let checked = options.store()?.check().await?;
    checked.faults.iter().for_each(|fault| say(format!("error: {fault}")));
    let (files, commit) = (checked.files, checked.commit);
    anyhow::ensure!(
        checked.faults.is_empty(),
        "{} of the {files} files of commit {commit} are not sound",
        checked.faults.len()
    );
    say(format!("All {files} files of commit {commit} are sound."));
    Ok(())
}

pub(crate) async fn compact(options: &Options) -> anyhow::Result<()> {
    say(match options.store_to_write()?.compact().await? {
        true => "Merged the small blocks.",
        false => "No blocks are small enough to merge.",
    });
    Ok(())
}

pub(crate) async fn restore(options: &Options, commit: u64) -> anyhow::Result<()> {
    let earlier = options.store_to_write()?.restore(commit).await?;
    say(format!(
        "The store holds what it held after commit {commit}, and nothing that came later.\n\
         For seven days, `slotlog restore {earlier}` undoes this."
    ));
    Ok(())
}
