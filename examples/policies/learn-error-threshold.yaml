name: learn-error-threshold
policy_type: LEARNING
description: Restart an agent whose error rate is high, and raise the threshold past the false alarms.
variables:
  error_percent: 5 # a first guess
definition:
  kinds: [metric]
  condition: metrics.error_percent > variables.error_percent
  settle: 5m
  actions:
    - type: restart_agent
      reason: ${metrics.error_percent}% of its calls are failing.
  learning:
    apply: after_approval
    variables:
      error_percent: {min: 5, max: 60, step: 1, direction: up}
