name: steer-out-of-loop
policy_type: INTERVENTION
description: Tells an agent that goes round in circles to stop.
definition:
  condition: agent.trajectory.repeats >= 5 || agent.trajectory.ping_pong >= 4
  actions:
    - type: alert
      summary: It has made ${agent.trajectory.calls_without_progress} calls running without progress.
    - type: steer_agent
      reason: It is making the same calls over and over.
      message: You are repeating yourself. Stop, review what you have learnt, and try another way.
