CREATE TABLE policies (
    id {KEY} NOT NULL PRIMARY KEY,
    name {KEY} NOT NULL UNIQUE CHECK (name <> ''),
    supervisor_id {KEY} REFERENCES supervisors (id),
    version INTEGER NOT NULL CHECK (version > 0),
    policy_type TEXT NOT NULL,
    description TEXT,
    definition TEXT NOT NULL,
    variables TEXT NOT NULL,
    source TEXT NOT NULL,
    is_active BOOLEAN NOT NULL,
    effectiveness_score DOUBLE PRECISION NOT NULL CHECK (effectiveness_score BETWEEN 0 AND 1),
    total_evaluations INTEGER NOT NULL,
    successful_evaluations INTEGER NOT NULL CHECK (successful_evaluations BETWEEN 0 AND total_evaluations),
    created_by TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL
);

CREATE TABLE policy_versions (
    id {KEY} NOT NULL PRIMARY KEY,
    policy_id {KEY} NOT NULL REFERENCES policies (id),
    version INTEGER NOT NULL CHECK (version > 0),
    source TEXT NOT NULL,
    revision BIGINT NOT NULL,
    created_by TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    UNIQUE (policy_id, version)
);

CREATE TABLE assignments (
    id {KEY} NOT NULL PRIMARY KEY,
    policy_id {KEY} NOT NULL REFERENCES policies (id),
    supervisor_id {KEY} NOT NULL REFERENCES supervisors (id),
    priority INTEGER NOT NULL,
    mode TEXT NOT NULL CHECK (mode IN ('ENFORCE', 'SHADOW')),
    selector TEXT NOT NULL,
    authority {KEY} REFERENCES supervisors (id),
    from_revision BIGINT NOT NULL,
    until_revision BIGINT CHECK (until_revision >= from_revision),
    created_by TEXT NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE UNIQUE INDEX assignments_in_force ON assignments (policy_id, supervisor_id, selector)
    WHERE until_revision IS NULL;
CREATE INDEX assignments_supervisor ON assignments (supervisor_id);

CREATE TABLE cooldowns (
    policy_id {KEY} NOT NULL REFERENCES policies (id),
    target_id {KEY} NOT NULL,
    acted_at BIGINT NOT NULL,
    PRIMARY KEY (policy_id, target_id)
);

CREATE TABLE approvals (
    id {KEY} NOT NULL PRIMARY KEY,
    kind TEXT NOT NULL,
    subject_id {KEY} NOT NULL,
    supervisor_id {KEY} REFERENCES supervisors (id),
    agent_id {KEY} REFERENCES agents (id),
    summary TEXT NOT NULL,
    reason TEXT NOT NULL,
    evidence TEXT NOT NULL,
    held_call TEXT,
    requested_by TEXT NOT NULL,
    status TEXT NOT NULL CHECK (status IN ('PENDING', 'APPROVED', 'REJECTED')),
    expired BOOLEAN NOT NULL CHECK (NOT expired OR status = 'REJECTED'),
    withdrawn BOOLEAN NOT NULL CHECK (NOT withdrawn OR status = 'REJECTED'),
    expires_at BIGINT NOT NULL,
    escalation TEXT,
    acknowledged_by TEXT,
    acknowledged_at BIGINT,
    decided_by TEXT,
    decided_at BIGINT,
    comment TEXT,
    created_at BIGINT NOT NULL,
    CHECK ((status = 'PENDING') = (decided_at IS NULL)),
    CHECK ((decided_by IS NULL) = (decided_at IS NULL))
);
CREATE INDEX approvals_status ON approvals (status, expires_at, id);
CREATE INDEX approvals_supervisor ON approvals (supervisor_id, status);
CREATE INDEX approvals_agent ON approvals (agent_id, status);

CREATE TABLE interventions (
    id {KEY} NOT NULL PRIMARY KEY,
    supervisor_id {KEY} NOT NULL REFERENCES supervisors (id),
    intervention_type TEXT NOT NULL,
    target_type TEXT NOT NULL,
    target_id {KEY} NOT NULL,
    target_name TEXT NOT NULL,
    reason TEXT NOT NULL,
    action_details TEXT NOT NULL,
    members TEXT NOT NULL,
    rollback_plan TEXT,
    undo TEXT NOT NULL,
    parent_id {KEY} REFERENCES interventions (id),
    reverts_id {KEY} REFERENCES interventions (id),
    unattended BOOLEAN NOT NULL,
    approval_required BOOLEAN NOT NULL,
    approval_id {KEY} UNIQUE REFERENCES approvals (id),
    status TEXT NOT NULL CHECK (status IN ('PENDING', 'APPROVED', 'REJECTED', 'EXECUTING', 'COMPLETED', 'FAILED')),
    requested_by TEXT NOT NULL,
    authority {KEY} REFERENCES supervisors (id),
    policy_id {KEY} REFERENCES policies (id),
    policy_version INTEGER,
    event_agent_id {KEY} REFERENCES agents (id),
    event_number BIGINT,
    approved_by TEXT,
    approved_at BIGINT,
    executed_at BIGINT,
    completed_at BIGINT,
    error_message TEXT,
    outcome TEXT CHECK (outcome IN ('SUCCEEDED', 'FAILED', 'UNKNOWN')),
    verification TEXT CHECK (verification IN ('CLEARED', 'CAME_BACK', 'UNOBSERVED', 'FAILED', 'REJECTED')),
    verified_at BIGINT,
    effectiveness_after DOUBLE PRECISION,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    CHECK (approval_required = (approval_id IS NOT NULL)),
    CHECK ((status IN ('REJECTED', 'COMPLETED', 'FAILED')) = (completed_at IS NOT NULL)),
    CHECK ((status IN ('COMPLETED', 'FAILED')) = (outcome IS NOT NULL))
);
CREATE INDEX interventions_supervisor ON interventions (supervisor_id, status, id);
CREATE INDEX interventions_status ON interventions (status, id);
CREATE INDEX interventions_target ON interventions (target_id, id);
CREATE UNIQUE INDEX interventions_reverted ON interventions (reverts_id)
    WHERE reverts_id IS NOT NULL AND status NOT IN ('REJECTED', 'FAILED');
CREATE INDEX interventions_verified ON interventions (policy_id, verified_at, id) WHERE verified_at IS NOT NULL;

CREATE TABLE commands (
    id {KEY} NOT NULL PRIMARY KEY,
    intervention_id {KEY} NOT NULL REFERENCES interventions (id),
    agent_id {KEY} NOT NULL REFERENCES agents (id),
    instance TEXT,
    intervention_type TEXT NOT NULL,
    reason TEXT NOT NULL,
    action_details TEXT NOT NULL,
    status TEXT NOT NULL CHECK (status IN ('PENDING', 'DELIVERED', 'SUCCEEDED', 'FAILED', 'WITHDRAWN')),
    holder TEXT,
    leased_until BIGINT,
    delivered_at BIGINT,
    message TEXT,
    created_at BIGINT NOT NULL,
    finished_at BIGINT,
    CHECK ((status IN ('PENDING', 'DELIVERED')) = (finished_at IS NULL)),
    CHECK (status <> 'DELIVERED' OR (holder IS NOT NULL AND leased_until IS NOT NULL))
);
CREATE INDEX commands_agent ON commands (agent_id, status);
CREATE INDEX commands_intervention ON commands (intervention_id);

CREATE TABLE alert_groups (
    id {KEY} NOT NULL PRIMARY KEY,
    supervisor_id {KEY} NOT NULL REFERENCES supervisors (id),
    team_id {KEY},
    group_key {KEY} NOT NULL,
    name TEXT NOT NULL,
    severity TEXT NOT NULL CHECK (severity IN ('INFO', 'WARNING', 'ERROR', 'CRITICAL')),
    alert_count BIGINT NOT NULL CHECK (alert_count > 0),
    alert_ids TEXT NOT NULL,
    affected_agents TEXT NOT NULL,
    correlation_summary TEXT NOT NULL,
    joinable BOOLEAN NOT NULL CHECK (NOT joinable OR resolved_at IS NULL),
    announced_at BIGINT NOT NULL,
    first_alert_at BIGINT NOT NULL,
    last_alert_at BIGINT NOT NULL,
    escalation TEXT,
    acknowledged_by TEXT,
    acknowledged_at BIGINT,
    escalates_at BIGINT,
    silenced_until BIGINT,
    flapping BOOLEAN NOT NULL,
    recovered_at BIGINT,
    resolved_by TEXT,
    resolved_at BIGINT,
    created_at BIGINT NOT NULL
);
CREATE UNIQUE INDEX alert_groups_joinable ON alert_groups (supervisor_id, group_key) WHERE joinable;
CREATE INDEX alert_groups_key ON alert_groups (group_key, resolved_at);
CREATE INDEX alert_groups_supervisor ON alert_groups (supervisor_id, resolved_at);

CREATE TABLE alerts (
    id {KEY} NOT NULL PRIMARY KEY,
    group_id {KEY} NOT NULL REFERENCES alert_groups (id),
    agent_id {KEY} REFERENCES agents (id),
    severity TEXT NOT NULL CHECK (severity IN ('INFO', 'WARNING', 'ERROR', 'CRITICAL')),
    summary TEXT,
    labels TEXT NOT NULL,
    policy_id {KEY} REFERENCES policies (id),
    created_at BIGINT NOT NULL
);
CREATE INDEX alerts_group ON alerts (group_id, id);
