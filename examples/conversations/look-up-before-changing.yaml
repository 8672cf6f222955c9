name: look-up-before-changing
policy_type: GUARD
description: An order may be changed only after it has been looked up in this conversation.
variables:
  changes: [cancel_order, change_address, refund]
definition:
  condition: >-
    tool.name in variables.changes
    && !conversation.calls.exists(c,
      c.name == "get_order" && c.ok == true && c.args.order == tool.args.order)
  actions:
    - type: deny
      reason: Look this order up with get_order first.
