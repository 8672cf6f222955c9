ALTER TABLE agents ADD COLUMN cost_tier TEXT NOT NULL DEFAULT 'METERED';

CREATE TABLE roadmaps (
    id {KEY} NOT NULL PRIMARY KEY,
    supervisor_id {KEY} NOT NULL REFERENCES supervisors (id),
    name {KEY} NOT NULL CHECK (name <> ''),
    description TEXT,
    created_by TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    UNIQUE (supervisor_id, name)
);

ALTER TABLE tasks ADD COLUMN key {KEY};
ALTER TABLE tasks ADD COLUMN roadmap_id {KEY} REFERENCES roadmaps (id);
ALTER TABLE tasks ADD COLUMN planning TEXT;
ALTER TABLE tasks ADD COLUMN carried_by {KEY};
CREATE INDEX tasks_planned ON tasks (supervisor_id, key) WHERE key IS NOT NULL;
CREATE UNIQUE INDEX tasks_of_roadmap ON tasks (roadmap_id, key) WHERE roadmap_id IS NOT NULL;
CREATE INDEX tasks_carried ON tasks (carried_by) WHERE carried_by IS NOT NULL;

ALTER TABLE approvals ADD COLUMN work TEXT;

CREATE TABLE cycles (
    id {KEY} NOT NULL PRIMARY KEY REFERENCES supervisors (id),
    settings TEXT NOT NULL,
    next_at BIGINT,
    turn {KEY},
    running_until BIGINT,
    outcome TEXT,
    failure TEXT,
    culprit TEXT
);
