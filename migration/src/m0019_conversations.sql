ALTER TABLE supervisors ADD COLUMN capture TEXT;
ALTER TABLE alerts ADD COLUMN conversation TEXT;

CREATE TABLE conversations (
    name {KEY} NOT NULL,
    agent_id {KEY} NOT NULL,
    started_at BIGINT NOT NULL,
    last_at BIGINT NOT NULL,
    first_number BIGINT NOT NULL,
    last_number BIGINT NOT NULL,
    events BIGINT NOT NULL,
    calls BIGINT NOT NULL,
    denied BIGINT NOT NULL,
    held BIGINT NOT NULL,
    messages BIGINT NOT NULL DEFAULT 0,
    tokens BIGINT NOT NULL,
    cost_billionths BIGINT NOT NULL,
    content_bytes BIGINT NOT NULL,
    labels TEXT NOT NULL DEFAULT '{}',
    is_imported BOOLEAN NOT NULL DEFAULT FALSE,
    outcome TEXT,
    outcome_by TEXT,
    outcome_at BIGINT,
    is_self_reported BOOLEAN NOT NULL DEFAULT FALSE,
    risk DOUBLE PRECISION,
    scored_number BIGINT,
    scored_by BIGINT,
    PRIMARY KEY (name, agent_id)
);
CREATE INDEX conversations_started ON conversations (started_at);
CREATE INDEX conversations_agent ON conversations (agent_id, started_at);
CREATE INDEX conversations_outcome ON conversations (outcome_at) WHERE outcome_at IS NOT NULL;
CREATE INDEX conversations_risk ON conversations (risk) WHERE risk IS NOT NULL AND outcome IS NULL;

CREATE TABLE conversation_parts (
    id {SERIAL},
    name {KEY} NOT NULL,
    agent_id {KEY} NOT NULL,
    first_number BIGINT NOT NULL,
    last_number BIGINT NOT NULL,
    last_at BIGINT NOT NULL,
    numbers TEXT NOT NULL
);
CREATE INDEX conversation_parts_order ON conversation_parts (name, agent_id, last_number);

CREATE TABLE chat_logs (
    name {KEY} NOT NULL,
    agent_id {KEY} NOT NULL,
    imported_at BIGINT NOT NULL,
    log TEXT NOT NULL,
    PRIMARY KEY (name, agent_id)
);
CREATE INDEX chat_logs_age ON chat_logs (imported_at);

CREATE TABLE risk_model (
    id INTEGER NOT NULL PRIMARY KEY CHECK (id = 1),
    trained_at BIGINT NOT NULL,
    rests_until BIGINT NOT NULL,
    accuracy TEXT NOT NULL,
    before_call_accuracy TEXT NOT NULL,
    weights TEXT NOT NULL,
    before_call_weights TEXT NOT NULL
);
