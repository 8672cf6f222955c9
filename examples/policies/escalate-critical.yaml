name: escalate-critical
policy_type: ESCALATION
description: Takes a reported CRITICAL alert up one level at once.
definition:
  kinds: [alert]
  cooldown: 0s # or a second, different alert of the same agent would stay where it is
  condition: alert.severity == "CRITICAL" && !alert.resolved
  actions:
    - {type: escalate, reason: It is CRITICAL.}
