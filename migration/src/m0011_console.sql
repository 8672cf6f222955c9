-- The issuer and subject of a user who signs in through OpenID Connect, as a JSON array.
ALTER TABLE users ADD COLUMN identity {KEY};
CREATE UNIQUE INDEX users_identity ON users (identity);

CREATE TABLE spending (
    day BIGINT NOT NULL,
    agent_id {KEY} NOT NULL REFERENCES agents (id),
    cost DOUBLE PRECISION NOT NULL,
    tokens DOUBLE PRECISION NOT NULL,
    unpriced_tokens DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (day, agent_id)
);
