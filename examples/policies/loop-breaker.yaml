name: loop-breaker
policy_type: GUARD
description: Deny a call that this conversation has already made several times with the same arguments.
variables:
  max_repeats: 3
definition:
  condition: tool.repeats > variables.max_repeats
  actions:
    - type: deny
      reason: You have made this exact call ${variables.max_repeats} times. Try something else.
