//! Makes a record of each conversation, those in the stored events included.

use sea_orm_migration::{prelude::*, sea_orm::DatabaseBackend};

use crate::Script;

const NAME: &str = "m0019_conversations";

/// Events that their agent's row does not count yet are left to the server, which adds them when it starts.
const FILL: &str = "
    CREATE TEMPORARY TABLE conversation_events AS
    SELECT body ->> 'conversation' AS name, agent_id, number, received_at, bytes,
        CASE WHEN facts ->> 'part' = 'check' THEN body ->> 'verdict' END AS verdict,
        CASE WHEN kind = 'TOOL_CALL' AND COALESCE(facts ->> 'part', 'release') = 'release' THEN 1 ELSE 0 END AS is_call,
        COALESCE(CAST(body -> 'usage' ->> 'input_tokens' AS DOUBLE PRECISION), 0)
            + COALESCE(CAST(body -> 'usage' ->> 'output_tokens' AS DOUBLE PRECISION), 0) AS tokens,
        {LEAST}(COALESCE(CAST(body -> 'usage' ->> 'cost' AS DOUBLE PRECISION), 0), 4e9) AS cost
    FROM (
        SELECT agent_id, number, received_at, kind, LENGTH(body) AS bytes,
            CAST(body AS {JSON}) AS body, CAST(facts AS {JSON}) AS facts
        FROM events
        WHERE body LIKE '%\"conversation\":%' AND number <= (SELECT last_event_number FROM agents WHERE id = agent_id)
    ) AS named
    WHERE body ->> 'conversation' IS NOT NULL AND (kind NOT IN ('HEARTBEAT', 'METRIC') OR body ->> 'usage' IS NOT NULL);

    INSERT INTO conversations (name, agent_id, started_at, last_at, first_number, last_number, events, calls, denied, held,
        tokens, cost_billionths, content_bytes)
    SELECT name, agent_id, MIN(received_at), MAX(received_at), MIN(number), MAX(number), COUNT(*),
        SUM(is_call) + COUNT(*) FILTER (WHERE verdict = 'allow'),
        COUNT(*) FILTER (WHERE verdict = 'deny'), COUNT(*) FILTER (WHERE verdict = 'pending'),
        CAST({LEAST}(SUM(tokens), 4e18) AS BIGINT), CAST({LEAST}(ROUND(SUM(cost) * 1e9), 4e18) AS BIGINT), SUM(bytes)
    FROM conversation_events GROUP BY name, agent_id;

    INSERT INTO conversation_parts (name, agent_id, first_number, last_number, last_at, numbers)
    SELECT name, agent_id, MIN(number), MAX(number), MAX(received_at), '[' || STRING_AGG(CAST(number AS TEXT), ',') || ']'
    FROM conversation_events GROUP BY name, agent_id, number / 256 ORDER BY MAX(received_at);

    DROP TABLE conversation_events;";

pub struct Conversations;

impl MigrationName for Conversations {
    fn name(&self) -> &str {
        NAME
    }
}

#[async_trait::async_trait]
impl MigrationTrait for Conversations {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        Script(NAME, include_str!("m0019_conversations.sql")).up(manager).await?;
        let (least, json) = match manager.get_database_backend() {
            DatabaseBackend::Postgres => ("LEAST", "json"),
            _ => ("MIN", "TEXT"),
        };
        let fill = FILL.replace("{LEAST}", least).replace("{JSON}", json);
        manager.get_connection().execute_unprepared(&fill).await.map(drop)
    }
}
