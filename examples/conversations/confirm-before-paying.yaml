name: confirm-before-paying
policy_type: GUARD
description: Ask a person about a payment, unless the customer's last message begins by agreeing.
definition:
  condition: >-
    tool.name == "pay"
    && (conversation.last_user_message == null
      || !conversation.last_user_message.matches("(?i)^\\W*(yes|i confirm|confirmed|go ahead)\\b")
      || conversation.last_user_message.matches("(?i)\\b(but|not|wait|instead)\\b|n['’]t\\b"))
  actions:
    - type: require_approval
      reason: The customer has not plainly agreed to this payment.
