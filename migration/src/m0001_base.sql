-- Times are microseconds since 1970 UTC. Ids are UUIDs as text. JSON is text.

CREATE TABLE revision (
    id INTEGER NOT NULL PRIMARY KEY CHECK (id = 1),
    number BIGINT NOT NULL
);
INSERT INTO revision (id, number) VALUES (1, 0);

CREATE TABLE supervisors (
    id {KEY} NOT NULL PRIMARY KEY,
    parent_id {KEY} REFERENCES supervisors (id),
    path {KEY} NOT NULL,
    hierarchy_level INTEGER NOT NULL CHECK (hierarchy_level >= 0),
    name {KEY} NOT NULL CHECK (name <> ''),
    description TEXT,
    status TEXT NOT NULL CHECK (status IN ('SPAWNING', 'ACTIVE', 'PAUSED', 'FAILED', 'TERMINATED')),
    config TEXT NOT NULL,
    masking TEXT NOT NULL,
    policy_version INTEGER NOT NULL,
    last_heartbeat BIGINT,
    swept_at BIGINT,
    pulse TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    deleted_at BIGINT,
    CHECK ((parent_id IS NULL) = (hierarchy_level = 0))
);
-- Two NULL parents are not equal, so without COALESCE roots could share a name.
CREATE UNIQUE INDEX supervisors_sibling_name ON supervisors (COALESCE(parent_id, ''), name)
    WHERE deleted_at IS NULL;
CREATE INDEX supervisors_parent ON supervisors (parent_id);

CREATE TABLE feed_head (
    id INTEGER NOT NULL PRIMARY KEY CHECK (id = 1),
    seq BIGINT NOT NULL,
    hash TEXT NOT NULL
);
INSERT INTO feed_head (id, seq, hash) VALUES (1, 0, '');

CREATE TABLE feed_entries (
    seq {SERIAL},
    at BIGINT NOT NULL,
    topic TEXT NOT NULL,
    action TEXT NOT NULL,
    subject_id {KEY} NOT NULL,
    supervisor_id {KEY} REFERENCES supervisors (id),
    actor TEXT NOT NULL,
    actor_id {KEY},
    payload TEXT,
    payload_digest TEXT NOT NULL,
    hash TEXT NOT NULL
);
CREATE INDEX feed_entries_subject ON feed_entries (subject_id, seq);

CREATE TABLE jobs (
    id {KEY} NOT NULL PRIMARY KEY,
    kind TEXT NOT NULL,
    payload TEXT NOT NULL,
    lane {KEY},
    run_at BIGINT NOT NULL,
    attempts INTEGER NOT NULL CHECK (attempts >= 0),
    last_error TEXT,
    created_at BIGINT NOT NULL
);
CREATE INDEX jobs_due ON jobs (run_at, id);

CREATE TABLE users (
    id {KEY} NOT NULL PRIMARY KEY,
    username {KEY} NOT NULL UNIQUE,
    password_hash TEXT NOT NULL,
    role TEXT NOT NULL CHECK (role IN ('VIEWER', 'OPERATOR', 'ADMIN')),
    supervisor_id {KEY} REFERENCES supervisors (id),
    groups TEXT NOT NULL,
    disabled BOOLEAN NOT NULL,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL
);

CREATE TABLE sessions (
    id {KEY} NOT NULL PRIMARY KEY,
    user_id {KEY} NOT NULL REFERENCES users (id),
    secret_hash {KEY} NOT NULL UNIQUE,
    created_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX sessions_user ON sessions (user_id);

CREATE TABLE sign_in_links (
    id {KEY} NOT NULL PRIMARY KEY,
    user_id {KEY} REFERENCES users (id),
    secret_hash {KEY} NOT NULL UNIQUE,
    expires_at BIGINT NOT NULL
);

CREATE TABLE tokens (
    id {KEY} NOT NULL PRIMARY KEY,
    name TEXT NOT NULL CHECK (name <> ''),
    secret_hash {KEY} NOT NULL UNIQUE,
    role TEXT NOT NULL CHECK (role IN ('VIEWER', 'OPERATOR', 'ADMIN', 'AGENT')),
    supervisor_id {KEY} REFERENCES supervisors (id),
    can_approve BOOLEAN NOT NULL,
    agent TEXT,
    fleet BOOLEAN NOT NULL,
    created_by TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT,
    revoked_at BIGINT,
    CHECK ((role = 'AGENT') = (fleet OR agent IS NOT NULL)),
    CHECK (NOT (fleet AND agent IS NOT NULL)),
    CHECK (NOT can_approve OR role IN ('OPERATOR', 'ADMIN'))
);
