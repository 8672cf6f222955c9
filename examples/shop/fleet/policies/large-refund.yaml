name: large-refund
policy_type: GUARD
description: Ask a person before a large refund.
variables:
  threshold: 500
definition:
  condition: tool.name == "refund" && tool.args.amount >= variables.threshold
  actions:
    - type: require_approval
      reason: Refunds of ${variables.threshold} or more need a second look.
