name: approve-refund-agent
policy_type: AGENT_APPROVAL
description: A person approves work for the agent that refunds, unless the caller vouches for the customer.
definition:
  agents: [refund]
  approve_when: {type: field_comparison, field: request.data.verified, operator: "==", value: true}
  deadline: 7d
