ALTER TABLE agents ADD COLUMN version BIGINT NOT NULL DEFAULT 0;

-- NULL is unknown, and such a snapshot is kept.
ALTER TABLE snapshots ADD COLUMN used_at BIGINT;
CREATE INDEX snapshots_used ON snapshots (used_at);

-- The last entry that has been pruned, from which the chain now starts.
ALTER TABLE feed_head ADD COLUMN pruned_seq BIGINT NOT NULL DEFAULT 0;
ALTER TABLE feed_head ADD COLUMN pruned_hash TEXT NOT NULL DEFAULT '';

CREATE TABLE retention (
    id INTEGER NOT NULL PRIMARY KEY CHECK (id = 1),
    rolled_up_seq BIGINT NOT NULL
);
INSERT INTO retention (id, rolled_up_seq) VALUES (1, 0);

CREATE TABLE heartbeat_hours (
    agent_id {KEY} NOT NULL REFERENCES agents (id),
    hour BIGINT NOT NULL,
    count BIGINT NOT NULL CHECK (count > 0),
    metrics TEXT NOT NULL,
    PRIMARY KEY (agent_id, hour)
);
CREATE INDEX heartbeat_hours_hour ON heartbeat_hours (hour);
