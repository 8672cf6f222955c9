//! Makes a consistent copy of a SQLite database while its server runs.

use std::{fs::File, path::Path};

use anyhow::{Context, bail, ensure};
use sea_orm::sqlx::{self, ConnectOptions, Connection, sqlite::SqliteConnectOptions};

use super::connect::{require_file, sqlite_path};

/// Copies the database to `to` and returns the copy's size. The copy appears atomically, is readable only by its
/// owner, and never overwrites a file.
pub async fn back_up(url: &str, to: &Path) -> anyhow::Result<u64> {
    let Some(from) = sqlite_path(url)? else { bail!("this copies SQLite; for PostgreSQL, use pg_dump") };
    require_file(from)?;
    let to = std::path::absolute(to)?;
    ensure!(!to.exists(), "{} exists already", to.display());
    let folder = to.parent().unwrap_or(&to);
    let copy = tempfile::NamedTempFile::new_in(folder)
        .with_context(|| format!("cannot write in {}", folder.display()))?;
    let name = copy.path().to_str().context("the backup's path must be UTF-8")?;

    let reading =
        |path: &Path| SqliteConnectOptions::new().filename(path).read_only(true).disable_statement_logging();
    let mut source = reading(from).connect().await?;
    sqlx::query("VACUUM INTO ?")
        .bind(name)
        .execute(&mut source)
        .await
        .with_context(|| format!("cannot copy {}", from.display()))?;
    source.close().await?;
    let mut written = reading(copy.path()).read_only(false).connect().await?;
    let has_storage = "SELECT EXISTS (SELECT 1 FROM pragma_table_info('feed_head') WHERE name = 'storage')";
    if sqlx::query_scalar(has_storage).fetch_one(&mut written).await? {
        sqlx::query("UPDATE feed_head SET storage = ?")
            .bind(super::storage::BACKUP)
            .execute(&mut written)
            .await?;
    }
    let verdict: String = sqlx::query_scalar("PRAGMA quick_check").fetch_one(&mut written).await?;
    written.close().await?;
    ensure!(verdict == "ok", "the copy is damaged: {verdict}");

    copy.as_file().sync_all()?;
    let size = copy.persist_noclobber(&to)?.metadata()?.len();
    File::open(folder)?.sync_all()?;
    Ok(size)
}
