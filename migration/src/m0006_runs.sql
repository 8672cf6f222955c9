CREATE TABLE models (
    id {KEY} NOT NULL PRIMARY KEY,
    name {KEY} NOT NULL UNIQUE CHECK (name <> ''),
    settings TEXT NOT NULL,
    updated_at BIGINT NOT NULL
);

CREATE TABLE tools (
    id {KEY} NOT NULL PRIMARY KEY,
    name {KEY} NOT NULL UNIQUE CHECK (name <> ''),
    supervisor_id {KEY} REFERENCES supervisors (id),
    settings TEXT NOT NULL,
    updated_at BIGINT NOT NULL
);

CREATE TABLE hostings (
    id {KEY} NOT NULL PRIMARY KEY REFERENCES agents (id),
    settings TEXT NOT NULL
);

CREATE TABLE run_setups (
    id {KEY} NOT NULL PRIMARY KEY REFERENCES supervisors (id),
    agent_id {KEY} NOT NULL UNIQUE REFERENCES agents (id),
    settings TEXT NOT NULL
);

CREATE TABLE runs (
    id {KEY} NOT NULL PRIMARY KEY,
    supervisor_id {KEY} NOT NULL REFERENCES supervisors (id),
    conversation_id {KEY} NOT NULL,
    owner {KEY} NOT NULL,
    idempotency_key {KEY},
    request_digest TEXT NOT NULL,
    request TEXT NOT NULL,
    settings TEXT NOT NULL,
    status TEXT NOT NULL,
    reason TEXT,
    message TEXT,
    notice TEXT NOT NULL,
    answer TEXT,
    verdict TEXT,
    sealed BOOLEAN NOT NULL,
    steps INTEGER NOT NULL,
    input_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    cost DOUBLE PRECISION,
    working_ms BIGINT NOT NULL,
    working_since BIGINT,
    turn INTEGER NOT NULL,
    attempt INTEGER NOT NULL,
    nudges INTEGER NOT NULL,
    requesters TEXT NOT NULL,
    started_by TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    finished_at BIGINT,
    CHECK ((reason IS NULL) = (finished_at IS NULL)),
    CHECK ((status IN ('RUNNING', 'WAITING')) = (finished_at IS NULL))
);
CREATE UNIQUE INDEX runs_idempotency ON runs (owner, idempotency_key) WHERE idempotency_key IS NOT NULL;
CREATE INDEX runs_supervisor ON runs (supervisor_id, id);
CREATE INDEX runs_conversation ON runs (conversation_id, id);

CREATE TABLE run_steps (
    id {KEY} NOT NULL PRIMARY KEY,
    run_id {KEY} NOT NULL REFERENCES runs (id),
    parent_id {KEY},
    key {KEY} NOT NULL,
    position INTEGER NOT NULL,
    supervisor_id {KEY} NOT NULL,
    kind TEXT NOT NULL,
    agent TEXT NOT NULL,
    name TEXT NOT NULL,
    status TEXT NOT NULL,
    input TEXT,
    output TEXT,
    error TEXT,
    ending TEXT,
    digest TEXT,
    model TEXT,
    input_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    cost DOUBLE PRECISION,
    score DOUBLE PRECISION,
    enactments TEXT NOT NULL,
    warnings TEXT NOT NULL,
    check_id TEXT,
    approval_id {KEY},
    task_id {KEY},
    started_at BIGINT NOT NULL,
    finished_at BIGINT,
    UNIQUE (run_id, key)
);

CREATE TABLE notes (
    id {KEY} NOT NULL PRIMARY KEY,
    supervisor_id {KEY} NOT NULL REFERENCES supervisors (id),
    owner {KEY} NOT NULL,
    collection {KEY} NOT NULL,
    text TEXT NOT NULL,
    folded TEXT NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE INDEX notes_owner ON notes (owner, supervisor_id, id);

ALTER TABLE approvals ADD COLUMN run_id {KEY};
ALTER TABLE approvals ADD COLUMN agent_path TEXT NOT NULL DEFAULT '[]';
ALTER TABLE approvals ADD COLUMN plan TEXT;
CREATE INDEX approvals_run ON approvals (run_id) WHERE run_id IS NOT NULL;

ALTER TABLE tasks ADD COLUMN run_id {KEY};
CREATE INDEX tasks_run ON tasks (run_id) WHERE run_id IS NOT NULL;
