//! Statements that read or write many rows. Their SQL text has few variants, so that the database can reuse prepared
//! statements.

use sea_orm::{
    ActiveModelTrait, ConnectionTrait, DbBackend, DbErr, EntityName, EntityTrait, FromQueryResult,
    IdenStatic, Iterable, Select, Statement, Value, sea_query::OnConflict,
};
use serde::{Serialize, Serializer, ser};

/// Under both databases' limits on the parameters of one statement.
const MAX_PARAMETERS: usize = 30_000;
/// The longest `IN` list that leaves room for the rest of a statement.
pub const MAX_LIST: usize = MAX_PARAMETERS / 2;
/// Rows per statement on SQLite. It is small because SQLite binds a parameter per cell, and prepares a statement per
/// row count.
const SQLITE_ROWS: usize = 64;
const POSTGRES_ROWS: usize = 1_000;
const MAX_PAIRS: usize = 256;
const SHORTEST_LIST: usize = 8;
const LONGEST_PADDED: usize = 1_024;

/// Rounds a list's length up to a power of two, so that lists of similar length share a prepared statement. Single
/// values and very long lists are not padded.
pub fn padded_len(length: usize) -> usize {
    if (2..=LONGEST_PADDED).contains(&length) {
        length.next_power_of_two().max(SHORTEST_LIST)
    } else {
        length
    }
}

/// Inserts any number of rows, even zero. All must have the same columns set.
pub async fn insert_all<A: ActiveModelTrait + Send>(
    db: &impl ConnectionTrait,
    rows: Vec<A>,
) -> Result<(), DbErr> {
    insert_all_with(db, rows, "").await
}

/// As [`insert_all`], with SQL to end the statement, such as an `ON CONFLICT` clause.
pub async fn insert_all_with<A: ActiveModelTrait + Send>(
    db: &impl ConnectionTrait,
    mut rows: Vec<A>,
    ending: &str,
) -> Result<(), DbErr> {
    let Some(first) = rows.first() else { return Ok(()) };
    let columns: Vec<_> =
        <A::Entity as EntityTrait>::Column::iter().filter(|column| !first.is_not_set(*column)).collect();
    let mut cells = Vec::with_capacity(rows.len() * columns.len());
    for row in &mut rows {
        cells.extend(columns.iter().filter_map(|column| row.take(*column).into_value()));
    }
    let table = A::Entity::default().table_name();
    let row_set = RowSet { table, columns: columns.iter().map(IdenStatic::as_str).collect(), cells };
    let head =
        format!(r#"INSERT{} INTO {table} ("{}")"#, or_fail_clause(db), row_set.columns.join(r#"", ""#));
    row_set.run(db, |rows| format!("{head} {rows} {ending}")).await
}

/// As [`insert_all`], with an `ON CONFLICT` clause.
pub async fn insert_all_or<A: ActiveModelTrait + Send>(
    db: &impl ConnectionTrait,
    mut rows: Vec<A>,
    on_conflict: OnConflict,
) -> Result<(), DbErr> {
    let rows_per_statement = MAX_PARAMETERS / <A::Entity as EntityTrait>::Column::iter().count();
    while !rows.is_empty() {
        let statement = A::Entity::insert_many(rows.drain(..rows_per_statement.min(rows.len())));
        db.execute(&sea_orm::QueryTrait::into_query(statement.on_conflict(on_conflict.clone()))).await?;
    }
    Ok(())
}

/// Updates many rows. The first of `columns` is the key and the rest are set; `counter`, if given, is incremented.
pub async fn update_all<E: EntityTrait, const N: usize>(
    db: &impl ConnectionTrait,
    table: E,
    columns: [E::Column; N],
    counter: Option<E::Column>,
    rows: Vec<[Value; N]>,
) -> Result<(), DbErr> {
    let table = table.table_name();
    let columns = columns.map(|column| column.as_str()).to_vec();
    let mut pairs = columns.iter().zip(1..).map(|(name, place)| format!(r#""{name}" = new.column{place}"#));
    let key = pairs.next().unwrap_or_default();
    let counted = counter.map(|counter| format!(r#""{0}" = "{0}" + 1"#, counter.as_str()));
    let changes = pairs.chain(counted).collect::<Vec<_>>().join(", ");
    let row_set = RowSet { table, columns, cells: rows.into_iter().flatten().collect() };
    let how = or_fail_clause(db);
    row_set
        .run(db, |rows| format!("UPDATE{how} {table} SET {changes} FROM ({rows}) AS new WHERE {table}.{key}"))
        .await
}

/// Returns the rows whose two text columns equal one of `pairs`. `select` must have no filter, and an index must
/// cover both columns.
pub async fn find_pairs<E: EntityTrait, R: FromQueryResult>(
    db: &impl ConnectionTrait,
    select: Select<E>,
    [left, right]: [E::Column; 2],
    mut pairs: Vec<(String, String)>,
) -> Result<Vec<R>, DbErr> {
    pairs.sort_unstable();
    pairs.dedup();
    let backend = db.get_database_backend();
    let mut found = Vec::new();
    while !pairs.is_empty() {
        let some = pairs.split_off(pairs.len().saturating_sub(MAX_PAIRS));
        let count = padded_len(some.len());
        let mut values: Vec<Value> =
            some.into_iter().flat_map(|(left, right)| [left.into(), right.into()]).collect();
        values.resize(count * 2, Value::String(None));
        // Without `IS NOT NULL`, SQLite ignores a partial index and scans all the rows of each `left` value.
        let rows = format!(
            r#"{0} WHERE "{2}" IS NOT NULL AND ("{1}", "{2}") IN (SELECT column1, column2 FROM ({3}) AS wanted)"#,
            sea_orm::QueryTrait::build(&select, backend).sql,
            left.as_str(),
            right.as_str(),
            values_clause(backend, count, 2)
        );
        found.extend(
            R::find_by_statement(Statement::from_sql_and_values(backend, rows, values)).all(db).await?,
        );
    }
    Ok(found)
}

/// A table of `rows` for a statement to read as `column1` and `column2`, given as one parameter, `$1`. So the statement
/// is the same for any number of rows.
pub fn pairs_table<L: Serialize, R: Serialize>(
    db: &impl ConnectionTrait,
    rows: &[(L, R)],
    right_type: &str,
) -> Result<(String, Value), DbErr> {
    let json = serde_json::to_string(rows).map_err(|fault| DbErr::Json(fault.to_string()))?;
    let each = if db.get_database_backend() == DbBackend::Postgres {
        "json_array_elements($1::json)"
    } else {
        "json_each($1)"
    };
    let table =
        format!("SELECT value ->> 0 AS column1, CAST(value ->> 1 AS {right_type}) AS column2 FROM {each}");
    Ok((table, json.into()))
}

/// Returns ` OR FAIL` on SQLite, which otherwise copies each page that a statement changes in order to undo that
/// statement alone. Nothing needs that undo: as on PostgreSQL, a transaction with a failed statement is rolled back.
fn or_fail_clause(db: &impl ConnectionTrait) -> &'static str {
    if db.get_database_backend() == DbBackend::Sqlite { " OR FAIL" } else { "" }
}

fn values_clause(backend: DbBackend, rows: usize, width: usize) -> String {
    let row = |row: usize| {
        format!(
            "({})",
            Vec::from_iter((1..=width).map(|place| format!("${}", row * width + place))).join(",")
        )
    };
    let rows = match backend {
        DbBackend::Postgres => (0..rows).map(row).collect::<Vec<_>>().join(","),
        _ => vec![format!("({})", vec!["?"; width].join(",")).as_str(); rows].join(","),
    };
    format!("VALUES {rows}")
}

/// Input rows for a statement, which reads their columns as `column1`, `column2` and so on.
struct RowSet {
    table: &'static str,
    columns: Vec<&'static str>,
    /// In row-major order.
    cells: Vec<Value>,
}

impl RowSet {
    /// Executes the statement in chunks. `around` wraps the SQL that yields a chunk's rows in the full statement.
    async fn run(
        self,
        db: &impl ConnectionTrait,
        around: impl Fn(&str) -> String + Send,
    ) -> Result<(), DbErr> {
        let Self { table, columns, cells } = self;
        let backend = db.get_database_backend();
        let width = columns.len();
        let mut cells = cells.into_iter();
        let at_once = if backend == DbBackend::Postgres { POSTGRES_ROWS } else { SQLITE_ROWS };
        while cells.len() > 0 {
            let some: Vec<Value> = cells.by_ref().take(at_once * width).collect();
            let (rows, values) = if backend == DbBackend::Postgres && some.len() > width {
                let rows = Vec::from_iter(some.chunks(width).map(|cells| Row { columns: &columns, cells }));
                let json = serde_json::to_string(&rows).map_err(|fault| DbErr::Json(fault.to_string()))?;
                let named =
                    columns.iter().zip(1..).map(|(name, place)| format!(r#""{name}" AS column{place}"#));
                let named = named.collect::<Vec<_>>().join(", ");
                (
                    format!("SELECT {named} FROM json_populate_recordset(NULL::{table}, $1::json)"),
                    vec![json.into()],
                )
            } else {
                (values_clause(backend, some.len() / width, width), some)
            };
            db.execute_raw(Statement::from_sql_and_values(backend, around(&rows), values)).await?;
        }
        Ok(())
    }
}

struct Row<'a> {
    columns: &'a [&'static str],
    cells: &'a [Value],
}

impl Serialize for Row<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(self.columns.iter().zip(self.cells.iter().map(Cell)))
    }
}

struct Cell<'a>(&'a Value);

impl Serialize for Cell<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::String(text) => text.serialize(to),
            Value::BigInt(number) => number.serialize(to),
            Value::Int(number) => number.serialize(to),
            Value::Double(number) => number.serialize(to),
            Value::Bool(flag) => flag.serialize(to),
            _ => Err(ser::Error::custom("no column has this type")),
        }
    }
}
