name: route-by-topic
policy_type: ROUTING
description: Only requests about money can reach the agent that refunds.
definition:
  routes:
    - triggers: {keywords: [refund*, money back]}
      agents: [order, refund]
    - triggers: {keywords: [parcel, deliver*]}
      agents: [shipping]
  fallback: [order]
