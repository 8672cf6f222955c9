name: duplicated-work
policy_type: COORDINATION
description: Raises one alert for a team whose members do each other's work.
definition:
  condition: team.coherence < 0.6 && team.duplicated_work >= 0.25
  actions:
    - type: alert
      summary: "Its team's coherence is ${team.coherence}. Done more than once: ${team.duplicates}."
