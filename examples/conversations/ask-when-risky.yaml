name: ask-when-risky
policy_type: GUARD
description: A person sees a payment in a conversation that looks like those that have failed.
definition:
  # The risk is missing until the server has learned from enough outcomes.
  condition: tool.name == "pay" && has(conversation.risk) && conversation.risk > 0.6
  actions:
    - type: require_approval
      reason: This conversation looks like those that have failed.
