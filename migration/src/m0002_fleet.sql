CREATE TABLE teams (
    id {KEY} NOT NULL PRIMARY KEY,
    supervisor_id {KEY} NOT NULL REFERENCES supervisors (id),
    name {KEY} NOT NULL CHECK (name <> ''),
    description TEXT,
    objective TEXT,
    config TEXT NOT NULL,
    member_count INTEGER NOT NULL CHECK (member_count >= 0),
    coherence TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    UNIQUE (supervisor_id, name)
);

CREATE TABLE agents (
    id {KEY} NOT NULL PRIMARY KEY,
    name {KEY} NOT NULL UNIQUE CHECK (name <> ''),
    description TEXT,
    supervisor_id {KEY} NOT NULL REFERENCES supervisors (id),
    team_id {KEY} REFERENCES teams (id),
    team_role TEXT CHECK (team_role IN ('LEAD', 'MEMBER', 'TRAINEE')),
    labels TEXT NOT NULL,
    capabilities TEXT NOT NULL,
    capacity INTEGER NOT NULL CHECK (capacity >= 0),
    status TEXT NOT NULL CHECK (status IN
        ('SPAWNING', 'IDLE', 'RUNNING', 'DEGRADED', 'FAILED', 'PAUSED', 'QUARANTINED', 'TERMINATED')),
    reported_status TEXT NOT NULL CHECK (reported_status IN ('SPAWNING', 'IDLE', 'RUNNING', 'DEGRADED', 'FAILED')),
    paused BOOLEAN NOT NULL,
    quarantined BOOLEAN NOT NULL,
    quarantine_authority {KEY} REFERENCES supervisors (id),
    terminated BOOLEAN NOT NULL,
    state TEXT NOT NULL,
    watch TEXT NOT NULL,
    last_event_number BIGINT NOT NULL,
    registered_by {KEY} REFERENCES tokens (id),
    last_seen_at BIGINT,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    CHECK ((team_id IS NULL) = (team_role IS NULL))
);
CREATE INDEX agents_supervisor ON agents (supervisor_id, status);
CREATE INDEX agents_team ON agents (team_id) WHERE team_id IS NOT NULL;
CREATE INDEX agents_registrar ON agents (registered_by, quarantined) WHERE registered_by IS NOT NULL;

CREATE TABLE instances (
    id {KEY} NOT NULL PRIMARY KEY,
    agent_id {KEY} NOT NULL REFERENCES agents (id),
    name {KEY} NOT NULL,
    pid BIGINT,
    created_at BIGINT NOT NULL,
    last_seen_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    last_polled_at BIGINT,
    UNIQUE (agent_id, name)
);

-- What many events have in common, stored once under its digest.
CREATE TABLE snapshots (
    digest {KEY} NOT NULL PRIMARY KEY,
    body TEXT NOT NULL
);

-- Every index here is written for each event, so there are only two. Nor is `agent_id` checked
-- for each: its agent is locked meanwhile, and none is ever deleted.
CREATE TABLE events (
    seq {SERIAL},
    agent_id {KEY} NOT NULL,
    number BIGINT NOT NULL CHECK (number > 0),
    client_id {KEY},
    kind TEXT NOT NULL,
    at BIGINT NOT NULL,
    received_at BIGINT NOT NULL,
    body TEXT NOT NULL,
    facts TEXT NOT NULL,
    surroundings {KEY} NOT NULL,
    judges {KEY},
    decision TEXT NOT NULL,
    gate TEXT
);
CREATE UNIQUE INDEX events_agent_number ON events (agent_id, number);
CREATE UNIQUE INDEX events_client_id ON events (agent_id, client_id) WHERE client_id IS NOT NULL;
