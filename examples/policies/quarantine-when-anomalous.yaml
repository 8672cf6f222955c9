name: quarantine-when-anomalous
policy_type: INTERVENTION
description: Quarantine an agent that reports three anomalous scores in a row.
definition:
  condition:
    type: composite
    operator: AND
    conditions:
      - {type: field_comparison, field: agent.anomaly_score, operator: ">=", value: 0.8}
      - {type: field_comparison, field: agent.consecutive_anomalous_readings, operator: ">=", value: 3}
  actions:
    - type: quarantine_agent
      target: ${agent.id}
      reason: ${agent.consecutive_anomalous_readings} anomalous readings in a row.
      approval_required: false
