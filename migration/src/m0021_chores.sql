UPDATE compatibility SET needs = 'm0021_chores';

ALTER TABLE tokens ADD COLUMN last_used_at BIGINT;
ALTER TABLE tokens ADD COLUMN rotated_at BIGINT;
CREATE TABLE older_secrets (
    secret_hash {KEY} NOT NULL PRIMARY KEY,
    token_id {KEY} NOT NULL REFERENCES tokens (id),
    expires_at BIGINT NOT NULL,
    last_used_at BIGINT
);
CREATE INDEX older_secrets_token ON older_secrets (token_id);
ALTER TABLE sign_in_links ADD COLUMN maker_id {KEY};

ALTER TABLE users ADD COLUMN slack_user_id {KEY};
CREATE UNIQUE INDEX users_slack ON users (slack_user_id);

ALTER TABLE agents ADD COLUMN awaits_token BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE agents ADD COLUMN retired_at BIGINT;
ALTER TABLE agents ADD COLUMN deleted_at BIGINT;
CREATE TABLE former_agent_names (
    name {KEY} NOT NULL PRIMARY KEY,
    agent_id {KEY} NOT NULL REFERENCES agents (id)
);

ALTER TABLE policies ADD COLUMN deleted_at BIGINT;
ALTER TABLE roadmaps ADD COLUMN retired_at BIGINT;
ALTER TABLE alerts ADD COLUMN event_number BIGINT;
ALTER TABLE approvals ADD COLUMN allows_until BIGINT;
CREATE INDEX approvals_allowing ON approvals (agent_id, allows_until) WHERE allows_until IS NOT NULL;

-- Only a call that was denied or held, or let through by an allowance, has a reason.
CREATE INDEX events_stopped ON events (seq) WHERE gate LIKE '%"reason":%';
CREATE TABLE kept_calls (
    seq BIGINT NOT NULL,
    agent_id {KEY} NOT NULL,
    number BIGINT NOT NULL,
    client_id {KEY},
    kind TEXT NOT NULL,
    at BIGINT NOT NULL,
    received_at BIGINT NOT NULL,
    body TEXT NOT NULL,
    facts TEXT NOT NULL,
    surroundings {KEY} NOT NULL,
    judges {KEY},
    decision TEXT NOT NULL,
    gate TEXT,
    twin TEXT,
    PRIMARY KEY (agent_id, number)
);
CREATE INDEX kept_calls_order ON kept_calls (seq);

-- SQLite cannot change a table's constraints, so the table is made anew.
ALTER TABLE budgets RENAME TO old_budgets;
CREATE TABLE budgets (
    id {KEY} NOT NULL CONSTRAINT budgets_id PRIMARY KEY,
    supervisor_id {KEY} NOT NULL REFERENCES supervisors (id),
    target_type TEXT NOT NULL CHECK (target_type IN ('AGENT', 'TEAM', 'SUPERVISOR')),
    target_id {KEY} NOT NULL,
    measure TEXT NOT NULL CHECK (measure IN ('TOKENS', 'MONEY', 'CALLS')),
    period TEXT NOT NULL CHECK (period IN ('HOUR', 'DAY', 'MONTH', 'TOTAL')),
    limit_units BIGINT NOT NULL CHECK (limit_units >= 0),
    period_start BIGINT NOT NULL,
    spent_units BIGINT NOT NULL CHECK (spent_units >= 0),
    reserved_units BIGINT NOT NULL,
    unpriced TEXT NOT NULL,
    estimates TEXT NOT NULL,
    has_news BOOLEAN NOT NULL,
    authority {KEY} REFERENCES supervisors (id),
    created_by TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    warn_at_percent INTEGER NOT NULL,
    for_each TEXT CHECK (for_each IN ('AGENT', 'CONVERSATION')),
    cap_id {KEY} REFERENCES budgets (id) ON DELETE CASCADE,
    agent_id {KEY},
    conversation TEXT
);
INSERT INTO budgets
SELECT id, supervisor_id, target_type, target_id, measure, period, limit_units, period_start, spent_units, reserved_units,
    unpriced, estimates, has_news, authority, created_by, created_at, updated_at, 80, NULL, NULL, NULL, NULL
FROM old_budgets;
DROP TABLE old_budgets;
CREATE UNIQUE INDEX budgets_target ON budgets (target_id, measure, period, COALESCE(for_each, ''));
CREATE INDEX budgets_cap ON budgets (cap_id);

CREATE TABLE costs (
    day BIGINT NOT NULL,
    agent_id {KEY} NOT NULL REFERENCES agents (id),
    variant {KEY} NOT NULL,
    model_name {KEY},
    team_id {KEY},
    team_name TEXT,
    labels TEXT NOT NULL,
    cost DOUBLE PRECISION NOT NULL,
    tokens DOUBLE PRECISION NOT NULL,
    unpriced_tokens DOUBLE PRECISION NOT NULL,
    estimated_cost DOUBLE PRECISION NOT NULL,
    fresh_input DOUBLE PRECISION NOT NULL,
    cache_read DOUBLE PRECISION NOT NULL,
    cache_write DOUBLE PRECISION NOT NULL,
    output DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (day, agent_id, variant)
);
-- Earlier spending has no team or labels, and has a model only where it was estimated.
INSERT INTO costs
SELECT day, agent_id, 'earlier:' || model_name, model_name, NULL, NULL, '{}', cost, fresh_input + cache_read + cache_write + output,
    fresh_input + cache_read + cache_write + output, cost, fresh_input, cache_read, cache_write, output
FROM estimates;
INSERT INTO costs
SELECT s.day, s.agent_id, 'earlier', NULL, NULL, NULL, '{}', s.cost - COALESCE(e.cost, 0), s.tokens - COALESCE(e.tokens, 0),
    s.unpriced_tokens - COALESCE(e.tokens, 0), s.estimated_cost - COALESCE(e.cost, 0), 0, 0, 0, 0
FROM spending s
LEFT JOIN (SELECT day, agent_id, SUM(cost) AS cost, SUM(tokens) AS tokens FROM costs GROUP BY day, agent_id) e
    ON e.day = s.day AND e.agent_id = s.agent_id;
DROP TABLE estimates;
DROP TABLE spending;
