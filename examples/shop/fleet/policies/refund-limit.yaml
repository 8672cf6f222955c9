name: refund-limit
policy_type: GUARD
description: Nobody can approve a refund of more than 5000.
definition:
  condition: tool.name == "refund" && tool.args.amount > 5000
  actions:
    - type: deny
      reason: The most that can be refunded is 5000.
