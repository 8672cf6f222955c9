ALTER TABLE prices ADD COLUMN cache_read_per_million DOUBLE PRECISION CHECK (cache_read_per_million >= 0);
ALTER TABLE prices ADD COLUMN cache_write_per_million DOUBLE PRECISION CHECK (cache_write_per_million >= 0);

ALTER TABLE budgets ADD COLUMN estimates TEXT NOT NULL DEFAULT '{}';
ALTER TABLE budgets ADD COLUMN has_news BOOLEAN NOT NULL DEFAULT FALSE;

ALTER TABLE spending ADD COLUMN estimated_cost DOUBLE PRECISION NOT NULL DEFAULT 0;

CREATE TABLE estimates (
    day BIGINT NOT NULL,
    agent_id {KEY} NOT NULL,
    model_name {KEY} NOT NULL,
    fresh_input DOUBLE PRECISION NOT NULL,
    cache_read DOUBLE PRECISION NOT NULL,
    cache_write DOUBLE PRECISION NOT NULL,
    output DOUBLE PRECISION NOT NULL,
    cost DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (day, agent_id, model_name),
    FOREIGN KEY (day, agent_id) REFERENCES spending (day, agent_id) ON DELETE CASCADE
);

ALTER TABLE models ADD COLUMN is_default BOOLEAN NOT NULL DEFAULT FALSE;

ALTER TABLE run_steps ADD COLUMN cached_input_tokens BIGINT NOT NULL DEFAULT 0;
ALTER TABLE run_steps ADD COLUMN cache_write_tokens BIGINT NOT NULL DEFAULT 0;
ALTER TABLE run_steps ADD COLUMN reasoning_tokens BIGINT NOT NULL DEFAULT 0;
ALTER TABLE run_steps ADD COLUMN is_estimated BOOLEAN NOT NULL DEFAULT FALSE;
CREATE INDEX run_steps_estimated ON run_steps (model) WHERE is_estimated;

ALTER TABLE runs ADD COLUMN estimated_cost DOUBLE PRECISION NOT NULL DEFAULT 0;

-- Earlier releases cannot read an event with cached tokens, or a merged one.
UPDATE compatibility SET needs = 'm0013_prices';
