//! Changes the fleet to match a manifest, in one transaction. Whatever the file omits is kept, unless `prune` is
//! set.

use async_graphql::SimpleObject;
use serde::Serialize;
use watchbill_base::{
    auth::{Caller, Permission},
    db::Lock,
    error::Result,
};
use watchbill_fleet::{
    coverage::{Affected, Coverage},
    supervisors::capture::{Changed, require_captured},
};

use super::{applier::Applier, export::FleetSnapshot, extras, merge::ManifestMerger, read, renames::Renames};

/// What applying a file did, or would do.
#[derive(Serialize, SimpleObject)]
#[graphql(name = "AppliedFleet")]
pub struct Applied {
    /// Whether the fleet differed from the file.
    changed: bool,
    /// The export before and after, as a unified diff.
    diff: String,
    /// What its policies allow but is seldom meant.
    warnings: Vec<String>,
    /// What the server has beyond the file, which `prune` removes.
    extras: Vec<String>,
}

#[derive(Clone, Copy, Default)]
pub struct Options {
    pub dry_run: bool,
    pub prune: bool,
}

pub async fn apply(caller: &Caller, source: &str, Options { dry_run, prune }: Options) -> Result<Applied> {
    caller.require(Permission::Administer)?;
    let as_written = read::manifests(source, None)?;
    let tx = caller.begin(Permission::Administer, Lock::Exclusive).await?;
    let before = FleetSnapshot::read(&tx).await?.to_yaml(caller.scope)?;
    // Only a scoped caller's changes are checked for lost coverage. An admin of the whole server may lift any
    // restriction.
    let coverage = match caller.scope {
        Some(scope) => Some(Coverage::of(&tx, Affected::Subtree(scope)).await?),
        None => None,
    };

    let mut renames = Renames::default();
    as_written.iter().for_each(|manifest| renames.extend(manifest.renames.clone()));
    let (renamed, former_names) = renames.apply(caller, &tx, &as_written).await?;
    let export = serde_json::json!(FleetSnapshot::read(&tx).await?.manifest(caller.scope));
    let mut merge = ManifestMerger::with(&export);
    let merged = read::manifests(source, Some(&mut merge))?;
    let applier = Applier::run(caller, &tx, if prune { as_written } else { merged }).await?;

    let extras = extras::find(&FleetSnapshot::read(&tx).await?, &applier.ids, caller.scope);
    for extra in extras.iter().filter(|_| prune) {
        extra.remove(caller, &tx).await?;
    }
    for (former, record) in former_names {
        watchbill_fleet::renames::require_rules_follow(&tx, &former, record).await?;
    }
    require_captured(&tx, Changed::Subtree(caller.scope)).await?;
    if let Some(coverage) = coverage {
        coverage.check_lifted_rules(caller, &tx).await?;
    }
    let extras = extras.into_iter().map(|extra| extra.description).chain(merge.filled).collect();
    let mut warnings = applier.warnings;
    // A subtree's file cannot define the policies that it inherits.
    if prune && caller.scope.is_none() {
        let kept =
            |name| format!("policy `{name}`: no file defines it, but one assigns it, so it is not pruned");
        warnings.extend(applier.only_assigned.iter().map(kept));
    }
    let after = FleetSnapshot::read(&tx).await?.to_yaml(caller.scope)?;
    let changed = before != after || !renamed.is_empty();
    if changed && !dry_run {
        tx.commit().await?;
    } else {
        drop(tx);
    }
    let diff =
        similar::TextDiff::configure().timeout(std::time::Duration::from_secs(2)).diff_lines(&before, &after);
    let diff = String::from_iter(renamed.iter().map(|line| format!("# The {line}.\n")))
        + &diff.unified_diff().header("fleet", "file").to_string();
    Ok(Applied { changed, diff, warnings, extras })
}
