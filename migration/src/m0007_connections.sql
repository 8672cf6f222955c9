ALTER TABLE events ADD COLUMN twin TEXT;

ALTER TABLE firings ADD COLUMN ends_at BIGINT;
ALTER TABLE firings ADD COLUMN review_at BIGINT;

CREATE TABLE spans (
    source {KEY} NOT NULL,
    trace_id {KEY} NOT NULL,
    span_id {KEY} NOT NULL,
    outline TEXT NOT NULL,
    event TEXT,
    received_at BIGINT NOT NULL,
    PRIMARY KEY (source, trace_id, span_id)
);
CREATE INDEX spans_received ON spans (received_at);

CREATE TABLE gateway_calls (
    digest {KEY} NOT NULL PRIMARY KEY,
    check_id {KEY} NOT NULL
);
