//! The error type that every operation returns. HTTP, GraphQL and the other edges each render it in their own way.

use std::{fmt::Display, time::Duration};

use async_graphql::ErrorExtensions;
use sea_orm::{DbErr, RuntimeErr, SqlErr, sqlx};
use serde::Serialize;
use serde_json::{Map, Value, json};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Invalid,
    Unauthenticated,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    Conflict,
    TooLarge,
    RateLimited,
    Internal,
    Unavailable,
}

impl Kind {
    /// The `error` of an HTTP body. GraphQL's `code` is the same in capitals.
    pub fn code(self) -> &'static str {
        match self {
            Self::Invalid => "validation_error",
            Self::Unauthenticated => "unauthenticated",
            Self::Forbidden => "forbidden",
            Self::NotFound => "not_found",
            Self::MethodNotAllowed => "method_not_allowed",
            Self::Conflict => "conflict",
            Self::TooLarge => "too_large",
            Self::RateLimited => "rate_limited",
            Self::Internal => "internal_error",
            Self::Unavailable => "unavailable",
        }
    }
}

/// An operation's error. The message and details are shown to the caller, so they never hold an internal cause.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: Kind,
    pub message: String,
    pub details: Map<String, Value>,
}

impl Error {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), details: Map::new() }
    }

    /// `constraint` completes a sentence that starts with the field's name.
    pub fn invalid(field: &str, constraint: impl Display) -> Self {
        Self::new(Kind::Invalid, format!("{field} {constraint}"))
            .with("field", field)
            .with("constraint", constraint.to_string())
    }

    pub fn duplicate(field: &str, message: String) -> Self {
        Self::new(Kind::Invalid, message).with("field", field).with("constraint", "unique")
    }

    pub fn unauthenticated(message: impl Into<String>) -> Self {
        Self::new(Kind::Unauthenticated, message)
    }

    pub fn forbidden(message: impl Into<String>) -> Self {
        Self::new(Kind::Forbidden, message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(Kind::NotFound, message)
    }

    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(Kind::Conflict, message)
    }

    /// `limit` is the key under `[limits]` in the config file, and `value` is its current setting.
    pub fn too_large(what: &str, limit: &str, value: usize) -> Self {
        Self::new(Kind::TooLarge, format!("{what} is over the limit of {value} (limits.{limit})"))
            .with("limit", limit)
    }

    pub fn rate_limited(what: &str, wait: Duration) -> Self {
        let seconds = wait.as_secs() + 1;
        Self::new(Kind::RateLimited, format!("too many {what}; try again in {seconds} s"))
            .with("retry_after", seconds)
    }

    pub fn unavailable(message: &str) -> Self {
        Self::new(Kind::Unavailable, message).with("retry_after", 1)
    }

    pub fn database_unavailable() -> Self {
        Self::unavailable("the database is unavailable; try again")
    }

    pub fn read_timed_out() -> Self {
        Self::unavailable("reading this took too long (limits.read_timeout); ask for less, or try again")
    }

    /// Logs the cause, and tells the caller only that there was one.
    pub fn internal(cause: impl Display) -> Self {
        tracing::error!(%cause, "internal error");
        Self::new(Kind::Internal, "something went wrong on the server; its log has the cause")
    }

    /// Whether the server rejected the request, as opposed to failing to carry it out.
    pub fn is_refusal(&self) -> bool {
        !matches!(self.kind, Kind::Internal | Kind::Unavailable)
    }

    /// Prefixes a refusal with its location in a file or list. Other errors are returned unchanged.
    pub fn at(self, place: &str) -> Self {
        if !self.is_refusal() {
            return self;
        }
        Self { message: format!("{place}: {}", self.message), ..self }.with("place", place)
    }

    pub fn with(mut self, key: &str, value: impl Serialize) -> Self {
        self.details.insert(key.to_owned(), json!(value));
        self
    }
}

impl From<DbErr> for Error {
    fn from(error: DbErr) -> Self {
        if is_cancelled(&error) {
            return Self::read_timed_out();
        }
        if is_transient(&error) {
            tracing::warn!(%error, "the database is unavailable");
            return Self::database_unavailable();
        }
        Self::internal(error)
    }
}

/// Whether a statement was stopped at its deadline: SQLite's "interrupted", or PostgreSQL's "query_canceled".
fn is_cancelled(error: &DbErr) -> bool {
    let (DbErr::Exec(RuntimeErr::SqlxError(cause)) | DbErr::Query(RuntimeErr::SqlxError(cause))) = error
    else {
        return false;
    };
    let code = cause.as_database_error().and_then(|refusal| refusal.code());
    matches!(code.as_deref(), Some("9" | "57014"))
}

/// Whether the same request may well succeed later.
fn is_transient(error: &DbErr) -> bool {
    let cause = match error {
        DbErr::ConnectionAcquire(_) | DbErr::Conn(_) => return true,
        DbErr::Exec(RuntimeErr::SqlxError(cause)) | DbErr::Query(RuntimeErr::SqlxError(cause)) => cause,
        _ => return false,
    };
    match &**cause {
        sqlx::Error::Io(_)
        | sqlx::Error::Protocol(_)
        | sqlx::Error::Tls(_)
        | sqlx::Error::PoolTimedOut
        | sqlx::Error::PoolClosed => true,
        sqlx::Error::Database(refusal) => refusal.code().is_some_and(|code| match code.len() {
            // PostgreSQL's classes: connection, a transaction timed out or on a standby, deadlock, resources, shutdown.
            5 => ["08", "25P03", "25006", "40", "53", "57"].iter().any(|class| code.starts_with(class)),
            // SQLite's busy, locked, failed I/O and full, in the low byte of an extended code.
            _ => code.parse::<u32>().is_ok_and(|code| [5, 6, 10, 13].contains(&(code & 0xff))),
        }),
        _ => false,
    }
}

/// Turns a unique-constraint violation into a validation error. Uniqueness is left to the database, because only it
/// can decide a race.
pub trait OrDuplicate<T> {
    fn or_duplicate(self, field: &str, message: impl FnOnce() -> String) -> Result<T>;
}

impl<T> OrDuplicate<T> for Result<T, DbErr> {
    fn or_duplicate(self, field: &str, message: impl FnOnce() -> String) -> Result<T> {
        self.map_err(|error| match error.sql_err() {
            Some(SqlErr::UniqueConstraintViolation(_)) => Error::duplicate(field, message()),
            _ => error.into(),
        })
    }
}

impl From<Error> for async_graphql::Error {
    fn from(error: Error) -> Self {
        Self::new(error.message).extend_with(|_, extensions| {
            extensions.set("code", error.kind.code().to_uppercase());
            for (key, value) in error.details {
                extensions.set(key, async_graphql::Value::from_json(value).unwrap_or_default());
            }
        })
    }
}
