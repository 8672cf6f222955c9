//! Makes SQLite's events table append-only, by moving its two indexes into tables that are filled in later.
//! PostgreSQL keeps its indexes, and gets views of the same names.

use std::time::{Duration, Instant};

use sea_orm_migration::{
    prelude::*,
    sea_orm::{DatabaseBackend, Statement},
};

use crate::Script;

const NAME: &str = "m0018_event_store";
const REPORT_EVERY: Duration = Duration::from_secs(2);

const POSTGRES: &str = "
    CREATE VIEW event_numbers AS SELECT agent_id, number, seq FROM events;
    CREATE VIEW event_ids AS SELECT agent_id, client_id, seq FROM events;
    CREATE VIEW agent_events AS SELECT * FROM events;";

const KEY_TABLES: &str = "
    CREATE TABLE event_numbers (
        agent_id TEXT NOT NULL, number BIGINT NOT NULL, seq INTEGER NOT NULL, PRIMARY KEY (agent_id, number)
    ) WITHOUT ROWID;
    CREATE TABLE event_ids (
        agent_id TEXT NOT NULL, client_id TEXT NOT NULL, seq INTEGER NOT NULL, PRIMARY KEY (agent_id, client_id)
    ) WITHOUT ROWID;";

/// Each reads only an index, in its order.
const FILLS: [&str; 2] = [
    "INSERT INTO event_numbers SELECT agent_id, number, seq FROM events WHERE agent_id = ?",
    "INSERT INTO event_ids SELECT agent_id, client_id, seq FROM events WHERE agent_id = ? AND client_id IS NOT NULL",
];

/// An event has its keys once its agent's row counts it. The views add those that do not, from the end of the table.
const SWITCH: &str = "
    DROP INDEX events_agent_number;
    DROP INDEX events_client_id;
    INSERT INTO event_tail SELECT 1, COALESCE(MAX(seq), 0) FROM events;
    CREATE TRIGGER events_lose_keys AFTER DELETE ON events BEGIN
        DELETE FROM event_numbers WHERE agent_id = OLD.agent_id AND number = OLD.number;
        DELETE FROM event_ids WHERE agent_id = OLD.agent_id AND client_id = OLD.client_id;
    END;
    CREATE VIEW agent_events AS
        SELECT e.seq, k.agent_id, k.number, client_id, kind, at, received_at, body, facts, surroundings, judges,
            decision, gate, twin
        FROM event_numbers k CROSS JOIN events e ON e.seq = k.seq
        UNION ALL
        SELECT seq, agent_id, number, client_id, kind, at, received_at, body, facts, surroundings, judges,
            decision, gate, twin
        FROM events e
        WHERE seq > (SELECT indexed_through FROM event_tail)
            AND number > (SELECT last_event_number FROM agents WHERE id = e.agent_id);
    CREATE VIEW agent_counts AS
        SELECT id, last_event_number, last_seen_at, json_extract(state, '$.event_count') AS event_count FROM agents
        UNION ALL
        SELECT agent_id, number, received_at, json_extract(facts, '$.agent[0]')
        FROM events e
        WHERE seq > (SELECT indexed_through FROM event_tail)
            AND number > (SELECT last_event_number FROM agents WHERE id = e.agent_id);";

pub struct EventStore;

impl MigrationName for EventStore {
    fn name(&self) -> &str {
        NAME
    }
}

#[async_trait::async_trait]
impl MigrationTrait for EventStore {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        Script(NAME, include_str!("m0018_event_store.sql")).up(manager).await?;
        let (db, backend) = (manager.get_connection(), manager.get_database_backend());
        if backend == DatabaseBackend::Postgres {
            return db.execute_unprepared(POSTGRES).await.map(drop);
        }
        db.execute_unprepared(KEY_TABLES).await?;
        let listing = Statement::from_string(backend, "SELECT id, last_event_number FROM agents ORDER BY id");
        let agents = db.query_all_raw(listing).await?;
        let agents: Vec<(String, i64)> = agents
            .iter()
            .map(|row| Ok((row.try_get_by_index(0)?, row.try_get_by_index(1)?)))
            .collect::<Result<_, DbErr>>()?;
        let total: i64 = agents.iter().map(|(_, events)| events).sum();
        let (mut done, mut reported_at) = (0, None::<Instant>);
        for (id, events) in agents.into_iter().filter(|(_, events)| *events > 0) {
            if reported_at.is_none_or(|at| at.elapsed() >= REPORT_EVERY) {
                tracing::info!("migrating the stored events: {}% done", done * 100 / total);
                reported_at = Some(Instant::now());
            }
            for fill in FILLS {
                db.execute_raw(Statement::from_sql_and_values(backend, fill, [id.as_str().into()])).await?;
            }
            done += events;
        }
        if total > 0 {
            tracing::info!("migrating the stored events: removing their old indexes");
        }
        db.execute_unprepared(SWITCH).await.map(drop)
    }
}
