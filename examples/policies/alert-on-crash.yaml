name: alert-on-crash
policy_type: INTERVENTION
description: Raise an alert when a process ends without having been asked to.
definition:
  kinds: [sign_off]
  cooldown: 0s
  condition: {type: field_comparison, field: event.ok, operator: "==", value: false}
  actions:
    - type: alert
      name: crashed
      severity: ERROR
      summary: ${event.text}
