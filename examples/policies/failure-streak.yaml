name: failure-streak
policy_type: INTERVENTION
description: Tell an agent to hand over once three calls of a conversation have failed within ten minutes.
definition:
  kinds: [tool_call]
  condition:
    type: window
    aggregate: count
    where: event.ok == false
    per: conversation
    within: 10m
    operator: ">="
    value: 3
  actions:
    - type: steer_agent
      reason: Several calls have failed. Stop, and hand over to a person.
