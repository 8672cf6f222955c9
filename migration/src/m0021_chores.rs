//! Adds the auditor's role, rotated tokens, retired records, caps, costs by label, and calls that outlast their events.

use sea_orm_migration::{prelude::*, sea_orm::DatabaseBackend};

use crate::Script;

const NAME: &str = "m0021_chores";

const POSTGRES: &str = r#"
ALTER TABLE users DROP CONSTRAINT users_role_check,
    ADD CONSTRAINT users_role_check CHECK (role IN ('VIEWER', 'AUDITOR', 'OPERATOR', 'ADMIN'));
ALTER TABLE tokens DROP CONSTRAINT tokens_role_check,
    ADD CONSTRAINT tokens_role_check CHECK (role IN ('VIEWER', 'AUDITOR', 'OPERATOR', 'ADMIN', 'AGENT'));
CREATE VIEW stopped_calls AS SELECT * FROM events WHERE gate LIKE '%"reason":%';"#;

/// Other tables refer to these two, so they cannot be made anew. SQLite allows a CHECK to be widened in place, and
/// making the view then has every connection read the schema again.
const SQLITE: &str = r#"
PRAGMA writable_schema = ON;
UPDATE sqlite_schema SET sql = replace(sql, '(''VIEWER'', ', '(''VIEWER'', ''AUDITOR'', ')
    WHERE type = 'table' AND name IN ('users', 'tokens');
PRAGMA writable_schema = RESET;
CREATE VIEW stopped_calls AS SELECT * FROM events INDEXED BY events_stopped WHERE gate LIKE '%"reason":%';"#;

pub struct Chores;

impl MigrationName for Chores {
    fn name(&self) -> &str {
        NAME
    }
}

#[async_trait::async_trait]
impl MigrationTrait for Chores {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        Script(NAME, include_str!("m0021_chores.sql")).up(manager).await?;
        let own = if manager.get_database_backend() == DatabaseBackend::Postgres { POSTGRES } else { SQLITE };
        manager.get_connection().execute_unprepared(own).await.map(drop)
    }
}
