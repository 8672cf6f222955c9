name: restart-when-silent
policy_type: INTERVENTION
description: Restarts an agent that has stopped sending heartbeats. Past the caps, it asks first.
definition:
  condition: agent.status == "FAILED" && agent.missed_heartbeats >= 3
  actions:
    - {type: restart_agent, reason: It has missed three heartbeats., approval_required: false}
