-- Here and below a team has no foreign key, so that history outlives it.
CREATE TABLE memberships (
    id {KEY} NOT NULL PRIMARY KEY,
    team_id {KEY} NOT NULL,
    team_name TEXT NOT NULL,
    supervisor_id {KEY} NOT NULL REFERENCES supervisors (id),
    agent_id {KEY} NOT NULL REFERENCES agents (id),
    role TEXT NOT NULL CHECK (role IN ('LEAD', 'MEMBER', 'TRAINEE')),
    metadata TEXT NOT NULL,
    joined_at BIGINT NOT NULL,
    left_at BIGINT
);
CREATE UNIQUE INDEX memberships_one_team ON memberships (agent_id) WHERE left_at IS NULL;
CREATE INDEX memberships_team ON memberships (team_id, id);
CREATE INDEX memberships_agent ON memberships (agent_id, id);

CREATE TABLE tasks (
    id {KEY} NOT NULL PRIMARY KEY,
    supervisor_id {KEY} NOT NULL REFERENCES supervisors (id),
    team_id {KEY},
    title TEXT NOT NULL CHECK (title <> ''),
    description TEXT,
    payload TEXT NOT NULL,
    priority INTEGER NOT NULL,
    deadline BIGINT,
    required_capability {KEY},
    depends_on TEXT NOT NULL,
    status TEXT NOT NULL,
    rank BIGINT NOT NULL,
    available_at BIGINT NOT NULL,
    attempts INTEGER NOT NULL CHECK (attempts >= 0),
    max_attempts INTEGER NOT NULL CHECK (max_attempts > 0),
    lease_seconds INTEGER NOT NULL CHECK (lease_seconds > 0),
    agent_id {KEY} REFERENCES agents (id),
    lease_id {KEY},
    holder TEXT,
    leased_until BIGINT,
    reserved_for {KEY} REFERENCES agents (id),
    taken_from {KEY} REFERENCES agents (id),
    overdue BOOLEAN NOT NULL,
    result TEXT,
    error TEXT,
    created_by TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    finished_at BIGINT,
    CHECK ((status = 'RUNNING') = (leased_until IS NOT NULL)),
    CHECK (status <> 'RUNNING' OR (agent_id IS NOT NULL AND lease_id IS NOT NULL AND holder IS NOT NULL))
);
CREATE INDEX tasks_queue ON tasks (status, rank, id);
CREATE INDEX tasks_supervisor ON tasks (supervisor_id, status);
CREATE INDEX tasks_agent ON tasks (agent_id, status);

CREATE TABLE dependencies (
    id {KEY} NOT NULL PRIMARY KEY,
    task_id {KEY} NOT NULL REFERENCES tasks (id),
    waits_for {KEY} NOT NULL REFERENCES tasks (id),
    UNIQUE (task_id, waits_for)
);
CREATE INDEX dependencies_waiting ON dependencies (waits_for);

CREATE TABLE firings (
    id {KEY} NOT NULL PRIMARY KEY,
    group_id {KEY} NOT NULL REFERENCES alert_groups (id),
    fingerprint {KEY} NOT NULL,
    subject_id {KEY} NOT NULL,
    team_id {KEY},
    name {KEY} NOT NULL,
    labels TEXT NOT NULL,
    reported_at BIGINT,
    count BIGINT NOT NULL CHECK (count > 0),
    first_at BIGINT NOT NULL,
    last_at BIGINT NOT NULL,
    recovered_at BIGINT,
    UNIQUE (group_id, fingerprint)
);
CREATE INDEX firings_open ON firings (subject_id, name) WHERE recovered_at IS NULL;

CREATE TABLE silences (
    id {KEY} NOT NULL PRIMARY KEY,
    supervisor_id {KEY} NOT NULL REFERENCES supervisors (id),
    alert_name TEXT,
    agent_id {KEY} REFERENCES agents (id),
    team_id {KEY},
    labels TEXT NOT NULL,
    reason TEXT NOT NULL,
    starts_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    created_by TEXT NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE INDEX silences_expiry ON silences (expires_at);

CREATE TABLE channels (
    id {KEY} NOT NULL PRIMARY KEY,
    supervisor_id {KEY} NOT NULL REFERENCES supervisors (id),
    name {KEY} NOT NULL CHECK (name <> ''),
    channel_type TEXT NOT NULL,
    url TEXT,
    secret TEXT,
    min_severity TEXT NOT NULL CHECK (min_severity IN ('INFO', 'WARNING', 'ERROR', 'CRITICAL')),
    kinds TEXT NOT NULL,
    batch_seconds INTEGER NOT NULL CHECK (batch_seconds >= 0),
    ping_seconds INTEGER NOT NULL CHECK (ping_seconds > 0),
    include_arguments BOOLEAN NOT NULL,
    enabled BOOLEAN NOT NULL,
    created_by TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    deleted_at BIGINT,
    CHECK (deleted_at IS NULL OR NOT enabled)
);
CREATE UNIQUE INDEX channels_name ON channels (supervisor_id, name) WHERE deleted_at IS NULL;

CREATE TABLE deliveries (
    id {KEY} NOT NULL PRIMARY KEY,
    channel_id {KEY} NOT NULL REFERENCES channels (id),
    command_id {KEY} REFERENCES commands (id),
    summary TEXT NOT NULL,
    body TEXT NOT NULL,
    status TEXT NOT NULL CHECK (status IN ('PENDING', 'DELIVERED', 'FAILED')),
    attempts INTEGER NOT NULL CHECK (attempts >= 0),
    response_status INTEGER,
    error TEXT,
    next_attempt_at BIGINT,
    created_at BIGINT NOT NULL,
    finished_at BIGINT,
    CHECK ((status = 'PENDING') = (finished_at IS NULL))
);
CREATE INDEX deliveries_channel ON deliveries (channel_id, id);
CREATE INDEX deliveries_pending ON deliveries (status, channel_id);

CREATE TABLE notices (
    id {KEY} NOT NULL PRIMARY KEY,
    channel_id {KEY} NOT NULL REFERENCES channels (id),
    subject_id {KEY} NOT NULL,
    body TEXT NOT NULL,
    is_follow_up BOOLEAN NOT NULL,
    delivery_id {KEY} REFERENCES deliveries (id),
    created_at BIGINT NOT NULL
);
CREATE INDEX notices_waiting ON notices (channel_id, id) WHERE delivery_id IS NULL;
CREATE INDEX notices_subject ON notices (subject_id);
CREATE INDEX notices_delivery ON notices (delivery_id);

CREATE TABLE model_usage (
    id {KEY} NOT NULL PRIMARY KEY,
    model {KEY} NOT NULL,
    purpose {KEY} NOT NULL,
    day BIGINT NOT NULL,
    calls BIGINT NOT NULL,
    failures BIGINT NOT NULL,
    input_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    UNIQUE (model, purpose, day)
);
