ALTER TABLE budgets ADD COLUMN reserved_units BIGINT NOT NULL DEFAULT 0;

CREATE TABLE reservations (
    id {KEY} NOT NULL PRIMARY KEY,
    node {KEY} NOT NULL,
    expires_at BIGINT NOT NULL,
    shares TEXT NOT NULL,
    event TEXT NOT NULL
);

CREATE TABLE proxied_conversations (
    id {KEY} NOT NULL PRIMARY KEY,
    name TEXT NOT NULL,
    last_at BIGINT NOT NULL,
    request TEXT NOT NULL,
    retry_key {KEY},
    turn_key {KEY},
    history TEXT,
    response_key {KEY},
    item_key {KEY},
    denied_calls TEXT NOT NULL
);
CREATE INDEX proxied_conversations_retry ON proxied_conversations (retry_key) WHERE retry_key IS NOT NULL;
CREATE INDEX proxied_conversations_turn ON proxied_conversations (turn_key, history) WHERE turn_key IS NOT NULL;
CREATE INDEX proxied_conversations_response ON proxied_conversations (response_key) WHERE response_key IS NOT NULL;
CREATE INDEX proxied_conversations_item ON proxied_conversations (item_key) WHERE item_key IS NOT NULL;
CREATE INDEX proxied_conversations_age ON proxied_conversations (last_at);

CREATE TABLE proxied_calls (
    id {KEY} NOT NULL PRIMARY KEY,
    check_id TEXT NOT NULL,
    call_key {KEY} NOT NULL,
    tool TEXT NOT NULL,
    digest TEXT NOT NULL,
    open_key {KEY},
    allowed_at BIGINT NOT NULL
);
CREATE INDEX proxied_calls_call ON proxied_calls (call_key);
CREATE INDEX proxied_calls_open ON proxied_calls (open_key) WHERE open_key IS NOT NULL;

CREATE TABLE provider_hours (
    hour BIGINT NOT NULL,
    provider {KEY} NOT NULL,
    requests BIGINT NOT NULL,
    errors BIGINT NOT NULL,
    refused BIGINT NOT NULL,
    wait_micros BIGINT NOT NULL,
    tokens BIGINT NOT NULL,
    cost DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (hour, provider)
);
