UPDATE compatibility SET needs = 'm0018_event_store';

-- It has a row only while events may lack their keys, which on PostgreSQL is only after a move from SQLite.
CREATE TABLE event_tail (
    id INTEGER NOT NULL PRIMARY KEY CHECK (id = 1),
    indexed_through BIGINT NOT NULL
);

CREATE TABLE window_slices (
    agent_id {KEY} NOT NULL,
    spec {KEY} NOT NULL,
    last_number BIGINT NOT NULL,
    last_received_at BIGINT NOT NULL,
    changes TEXT NOT NULL,
    PRIMARY KEY (agent_id, spec, last_number)
);
CREATE INDEX window_slices_age ON window_slices (last_received_at);

CREATE INDEX instances_live ON instances (agent_id, expires_at);
CREATE INDEX commands_open ON commands (agent_id) WHERE finished_at IS NULL;
CREATE INDEX alert_groups_resolved ON alert_groups (resolved_at) WHERE resolved_at IS NOT NULL;
CREATE INDEX deliveries_finished ON deliveries (finished_at) WHERE finished_at IS NOT NULL;
CREATE INDEX tasks_finished ON tasks (finished_at) WHERE finished_at IS NOT NULL AND key IS NULL;
ALTER TABLE gateway_calls ADD COLUMN noticed_at BIGINT;
