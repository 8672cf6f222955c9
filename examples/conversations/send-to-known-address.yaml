name: send-to-known-address
policy_type: GUARD
description: Mail goes only to the address in the customer's record that was read last.
definition:
  condition: >-
    tool.name == "send_mail"
    && !conversation.calls.filter(c, c.name == "get_customer" && c.ok == true).takeLast(1)
      .exists(c, c.result.email.lowerAscii() == tool.args.to.lowerAscii())
  actions:
    - type: deny
      reason: Send only to the address that get_customer gave.
