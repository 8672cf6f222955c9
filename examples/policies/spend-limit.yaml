name: spend-limit
policy_type: GUARD
description: Ask a person once a conversation has cost too much within an hour. For a hard limit, set a budget.
variables:
  limit: 5
definition:
  condition:
    type: window
    aggregate: sum
    field: usage.cost
    where: {type: field_comparison, field: usage.cost, operator: exists}
    per: conversation
    within: 1h
    operator: ">"
    value: ${variables.limit}
  actions:
    - type: require_approval
      reason: This conversation has cost more than ${variables.limit} in the last hour.
