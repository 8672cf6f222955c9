ALTER TABLE run_steps ADD COLUMN is_cost_reported BOOLEAN NOT NULL DEFAULT FALSE;

ALTER TABLE spans ADD COLUMN call_key {KEY};
CREATE INDEX spans_call ON spans (call_key) WHERE call_key IS NOT NULL;

CREATE TABLE gateway_questions (
    id {KEY} NOT NULL PRIMARY KEY,
    owner TEXT NOT NULL,
    answer TEXT,
    reply TEXT,
    expires_at BIGINT NOT NULL
);

CREATE TABLE rejected_inputs (
    digest {KEY} NOT NULL PRIMARY KEY,
    source TEXT NOT NULL,
    sender TEXT NOT NULL,
    supervisor_id {KEY},
    kind TEXT NOT NULL,
    cause TEXT NOT NULL,
    count BIGINT NOT NULL,
    first_at BIGINT NOT NULL,
    last_at BIGINT NOT NULL
);
CREATE INDEX rejected_inputs_source ON rejected_inputs (source);
CREATE INDEX rejected_inputs_age ON rejected_inputs (last_at);
