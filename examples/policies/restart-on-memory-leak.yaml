name: restart-on-memory-leak
policy_type: INTERVENTION
description: Ask to restart a process that holds too much memory.
variables:
  limit_mb: 128
definition:
  kinds: [heartbeat]
  cooldown: 2m
  condition:
    type: field_comparison
    field: metrics.memory_mb
    operator: ">"
    value: ${variables.limit_mb}
  actions:
    # A restart is destructive, so it waits for an admin.
    - type: restart_agent
      reason: Memory has reached ${metrics.memory_mb} MB, over the limit of ${variables.limit_mb} MB.
