ALTER TABLE tokens ADD COLUMN owner_id {KEY} REFERENCES users (id);

-- Where the audit log has been pruned, a token's maker is the latest earlier token of that name.
WITH RECURSIVE makers (id, maker_id) AS (
    SELECT made.id, COALESCE(
        (SELECT MIN(actor_id) FROM feed_entries WHERE subject_id = made.id AND action = 'created'),
        (SELECT id FROM users WHERE username = made.created_by),
        (SELECT MAX(id) FROM tokens WHERE 'token:' || name = made.created_by AND id < made.id)
    ) FROM tokens made
), owners (id, owner_id) AS (
    SELECT makers.id, users.id FROM makers JOIN users ON users.id = makers.maker_id
    UNION
    SELECT makers.id, owners.owner_id FROM makers JOIN owners ON owners.id = makers.maker_id
)
UPDATE tokens SET owner_id = (SELECT owner_id FROM owners WHERE owners.id = tokens.id);

ALTER TABLE users ADD COLUMN refused_by_provider BOOLEAN NOT NULL DEFAULT FALSE;

CREATE TABLE reporting_tokens (
    parent_hash {KEY} NOT NULL,
    agent {KEY} NOT NULL,
    secret_hash {KEY} NOT NULL UNIQUE,
    PRIMARY KEY (parent_hash, agent)
);

ALTER TABLE feed_head ADD COLUMN storage TEXT;
