//! Compares the migrations applied to a database with those that this release knows.

use std::collections::BTreeSet;

use anyhow::ensure;
use sea_orm::{ConnectionTrait, DbBackend, DbErr, Statement};
use watchbill_migration::{Migrator, MigratorTrait};

pub(super) const MIGRATIONS_TABLE: &str = "seaql_migrations";

pub(super) enum Version {
    /// The database lacks these migrations.
    Behind(Vec<String>),
    Current,
    /// A later release has migrated the database, in a way that this release can still use.
    Ahead,
}

/// Runs a query that selects one text column, and returns its values.
pub(super) async fn query_strings(db: &impl ConnectionTrait, sql: &str) -> Result<Vec<String>, DbErr> {
    let rows = db.query_all_raw(Statement::from_string(db.get_database_backend(), sql)).await?;
    rows.iter().map(|row| row.try_get_by_index(0)).collect()
}

pub(super) async fn tables(db: &impl ConnectionTrait) -> Result<Vec<String>, DbErr> {
    let listing = match db.get_database_backend() {
        DbBackend::Postgres => {
            "SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema() ORDER BY 1"
        }
        _ => "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%' ORDER BY 1",
    };
    query_strings(db, listing).await
}

/// Returns the database's version, or an error if it is too new for this release. Writes nothing.
pub(super) async fn of(db: &impl ConnectionTrait) -> anyhow::Result<Version> {
    let known: BTreeSet<String> =
        Migrator::migrations().iter().map(|migration| migration.name().to_owned()).collect();
    let mut applied = BTreeSet::new();
    if tables(db).await?.iter().any(|table| table == MIGRATIONS_TABLE) {
        applied.extend(query_strings(db, &format!("SELECT version FROM {MIGRATIONS_TABLE}")).await?);
    }
    if applied.is_subset(&known) {
        let lacking: Vec<String> = known.difference(&applied).cloned().collect();
        return Ok(if lacking.is_empty() { Version::Current } else { Version::Behind(lacking) });
    }
    let needs = query_strings(db, "SELECT needs FROM compatibility").await?.concat();
    ensure!(
        known.contains(&needs) && known.is_subset(&applied),
        "it is too new for Watchbill {}, and has been left as it is; it needs a release with the migration {needs}",
        env!("CARGO_PKG_VERSION")
    );
    Ok(Version::Ahead)
}
