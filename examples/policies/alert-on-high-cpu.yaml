name: alert-on-high-cpu
policy_type: INTERVENTION
description: Raise an alert when a process keeps most of a core busy.
definition:
  kinds: [heartbeat]
  cooldown: 30s
  condition: {type: field_comparison, field: metrics.cpu_percent, operator: ">=", value: 70}
  actions:
    - type: alert
      name: high-cpu
      severity: WARNING
      summary: CPU is at ${metrics.cpu_percent}%
