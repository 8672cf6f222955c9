CREATE TABLE digest_key (
    id INTEGER NOT NULL PRIMARY KEY CHECK (id = 1),
    secret TEXT NOT NULL
);

CREATE TABLE halts (
    id {KEY} NOT NULL PRIMARY KEY,
    supervisor_id {KEY} REFERENCES supervisors (id),
    tool TEXT,
    reason TEXT,
    authority {KEY} REFERENCES supervisors (id),
    created_by TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    lifted_by TEXT,
    lifted_at BIGINT,
    CHECK ((lifted_by IS NULL) = (lifted_at IS NULL))
);

CREATE TABLE budgets (
    id {KEY} NOT NULL PRIMARY KEY,
    supervisor_id {KEY} NOT NULL REFERENCES supervisors (id),
    target_type TEXT NOT NULL CHECK (target_type IN ('AGENT', 'TEAM', 'SUPERVISOR')),
    target_id {KEY} NOT NULL,
    measure TEXT NOT NULL CHECK (measure IN ('TOKENS', 'MONEY', 'CALLS')),
    period TEXT NOT NULL CHECK (period IN ('HOUR', 'DAY', 'MONTH')),
    limit_units BIGINT NOT NULL CHECK (limit_units >= 0),
    period_start BIGINT NOT NULL,
    spent_units BIGINT NOT NULL CHECK (spent_units >= 0),
    unpriced TEXT NOT NULL,
    authority {KEY} REFERENCES supervisors (id),
    created_by TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    UNIQUE (target_id, measure, period)
);

CREATE TABLE prices (
    id {KEY} NOT NULL PRIMARY KEY,
    model {KEY} NOT NULL UNIQUE,
    input_per_million DOUBLE PRECISION NOT NULL CHECK (input_per_million >= 0),
    output_per_million DOUBLE PRECISION NOT NULL CHECK (output_per_million >= 0),
    updated_at BIGINT NOT NULL
);

CREATE TABLE proposals (
    id {KEY} NOT NULL PRIMARY KEY,
    policy_name {KEY} NOT NULL,
    policy_id {KEY} REFERENCES policies (id),
    supervisor_id {KEY} REFERENCES supervisors (id),
    base_version INTEGER,
    version INTEGER,
    shadow_under {KEY} REFERENCES supervisors (id),
    source TEXT NOT NULL,
    summary TEXT NOT NULL,
    backtest TEXT NOT NULL,
    status TEXT NOT NULL CHECK (status IN ('PENDING', 'APPLIED', 'REJECTED')),
    approval_id {KEY} UNIQUE REFERENCES approvals (id),
    created_by TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    CHECK ((status = 'APPLIED') = (version IS NOT NULL))
);
CREATE INDEX proposals_policy ON proposals (policy_id, id);
