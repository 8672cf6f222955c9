ALTER TABLE runs ADD COLUMN unmasked TEXT;
ALTER TABLE run_steps ADD COLUMN unmasked TEXT;
ALTER TABLE tasks ADD COLUMN unmasked TEXT;
ALTER TABLE spans ADD COLUMN unmasked TEXT;

ALTER TABLE interventions ADD COLUMN conversation TEXT;
CREATE INDEX interventions_conversation ON interventions (conversation) WHERE conversation IS NOT NULL;

CREATE TABLE idempotency_keys (
    digest {KEY} NOT NULL PRIMARY KEY,
    used_at BIGINT NOT NULL
);
CREATE INDEX idempotency_keys_age ON idempotency_keys (used_at);
