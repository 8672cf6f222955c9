name: look-up-before-refund
policy_type: SEQUENCING
description: An order must have been looked up before it is refunded.
definition:
  order: [order, refund]
