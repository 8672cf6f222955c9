//! Copies a SQLite database to PostgreSQL. The two share their schema, so the copy goes table by table.

use std::{collections::BTreeMap, path::Path, time::Duration};

use anyhow::{Context, bail, ensure};
use sea_orm::{
    ConnectionTrait, DatabaseConnection, DatabaseTransaction, DbBackend, DbErr, QueryResult, Statement,
    Value,
    sea_query::{Alias, Query},
    sqlx::{
        ConnectOptions,
        sqlite::{SqliteConnectOptions, SqliteLockingMode, SqlitePoolOptions},
    },
};

use super::{
    Db, Lock,
    connect::{require_file, sqlite_path},
    tx,
    version::{self, MIGRATIONS_TABLE, Version, query_strings},
};

/// Bounds the memory and parameters of one statement: a row may be a megabyte, and has fewer than 50 columns.
const ROWS_AT_ONCE: usize = 200;
/// PostgreSQL has indexes in their place.
const KEY_TABLES: [&str; 2] = ["event_ids", "event_numbers"];

/// Copies every table in one transaction, and leaves the source unchanged. Returns each table's row count.
pub async fn to_postgres(from: &str, to: &str) -> anyhow::Result<BTreeMap<String, usize>> {
    let (Some(path), None) = (sqlite_path(from)?, sqlite_path(to)?) else {
        bail!("this moves from sqlite:// to postgres://")
    };
    let source = open_exclusive(path).await?;
    let is_current =
        matches!(version::of(&source).await.context("cannot use the database")?, Version::Current);
    ensure!(
        is_current,
        "the SQLite database is another release's; move it with that one, or run `watchbill migrate` on it first"
    );

    let target = Db::open(to, None).await?;
    let transaction = tx::start(target.writer.clone(), Lock::Exclusive).await?;
    let is_unused = query_strings(&transaction, "SELECT hash FROM feed_head").await? == [""];
    ensure!(is_unused, "the PostgreSQL database is in use already; give an empty one");
    ensure!(
        matches!(version::of(&transaction).await?, Version::Current),
        "the PostgreSQL database is another release's"
    );
    let mut tables = version::tables(&source).await?;
    tables.retain(|table| table != MIGRATIONS_TABLE && !KEY_TABLES.contains(&&**table));
    let ours = version::tables(&transaction).await?;
    if let Some(foreign) = tables.iter().find(|table| !ours.contains(table)) {
        bail!("the SQLite database has a table that is not Watchbill's: {foreign}");
    }

    // A row may refer to one that is copied later, so foreign keys are dropped first, and checked when they are
    // added back.
    let references = "FROM pg_constraint WHERE contype = 'f' AND conrelid::regclass::text";
    let references = format!("{references} IN ('{}')", tables.join("', '"));
    let drops = query_strings(
        &transaction,
        &format!(
            "SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname) {references}"
        ),
    )
    .await?;
    let put_back = "format('ALTER TABLE %s ADD CONSTRAINT %I %s', conrelid::regclass, conname, pg_get_constraintdef(oid))";
    let adds = query_strings(&transaction, &format!("SELECT {put_back} {references}")).await?;
    transaction.execute_unprepared(&format!("{}; TRUNCATE {}", drops.join("; "), tables.join(", "))).await?;
    let mut counts = BTreeMap::new();
    for table in tables {
        let rows = copy(&source, &transaction, &table)
            .await
            .with_context(|| format!("cannot copy the table {table}"))?;
        counts.insert(table, rows);
    }
    transaction.execute_unprepared(&adds.join("; ")).await?;
    transaction.commit().await?;
    target.close().await;
    source.close().await?;
    Ok(counts)
}

/// Opens the file exclusively, and fails while a server has it open: that server's later writes would be missing
/// from the copy.
async fn open_exclusive(path: &Path) -> anyhow::Result<DatabaseConnection> {
    require_file(path)?;
    let options = SqliteConnectOptions::new().filename(path).locking_mode(SqliteLockingMode::Exclusive);
    let options = options.busy_timeout(Duration::ZERO).disable_statement_logging();
    let pool = SqlitePoolOptions::new().max_connections(1).idle_timeout(None).max_lifetime(None);
    let source: DatabaseConnection = pool.connect_with(options).await?.into();
    let locked = source.execute_unprepared("BEGIN EXCLUSIVE; COMMIT").await;
    locked.with_context(|| format!("cannot have {} alone; stop its server first", path.display()))?;
    Ok(source)
}

/// Reads a SQLite value as `kind`, the column's type in PostgreSQL.
fn read_cell(row: &QueryResult, place: usize, kind: &str) -> Result<Value, DbErr> {
    Ok(match kind {
        "bigint" => row.try_get_by_index::<Option<i64>>(place)?.into(),
        "integer" => row.try_get_by_index::<Option<i32>>(place)?.into(),
        "boolean" => row.try_get_by_index::<Option<bool>>(place)?.into(),
        "double precision" => row.try_get_by_index::<Option<f64>>(place)?.into(),
        _ => row.try_get_by_index::<Option<String>>(place)?.into(),
    })
}

async fn copy(
    source: &DatabaseConnection,
    target: &DatabaseTransaction,
    table: &str,
) -> anyhow::Result<usize> {
    let of_table = format!(
        "FROM information_schema.columns WHERE table_schema = current_schema() AND table_name = '{table}'"
    );
    let names =
        query_strings(target, &format!("SELECT column_name::text {of_table} ORDER BY ordinal_position"))
            .await?;
    let kinds =
        query_strings(target, &format!("SELECT data_type::text {of_table} ORDER BY ordinal_position"))
            .await?;
    let select = format!(
        r#"SELECT "{}", rowid FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT {ROWS_AT_ONCE}"#,
        names.join(r#"", ""#)
    );
    let mut after = i64::MIN;
    let mut count = 0;
    loop {
        let rows = source
            .query_all_raw(Statement::from_sql_and_values(DbBackend::Sqlite, &select, [after.into()]))
            .await?;
        let Some(last) = rows.last() else { break };
        after = last.try_get_by_index(names.len())?;
        count += rows.len();
        let mut insert =
            Query::insert().into_table(Alias::new(table)).columns(names.iter().map(Alias::new)).to_owned();
        for row in &rows {
            let cells = kinds.iter().enumerate().map(|(place, kind)| read_cell(row, place, kind));
            insert.values(cells.collect::<Result<Vec<_>, _>>()?.into_iter().map(Into::into))?;
        }
        target.execute(&insert).await?;
    }
    for counter in
        query_strings(target, &format!("SELECT column_name::text {of_table} AND is_identity = 'YES'")).await?
    {
        let next = format!(
            "SELECT setval(pg_get_serial_sequence('{table}', '{counter}'), COALESCE(MAX({counter}), 0) + 1, false) FROM {table}"
        );
        target.execute_unprepared(&next).await?;
    }
    Ok(count)
}
