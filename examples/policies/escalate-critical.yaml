name: escalate-critical
policy_type: ESCALATION
description: Takes a reported CRITICAL alert up one level at once.
definition:
  kinds: [alert]
  condition: alert.severity == "CRITICAL" && !alert.resolved
  actions:
    - {type: escalate, reason: It is CRITICAL.}
