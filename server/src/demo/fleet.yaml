prices:
  - {model: example-model, input_per_million: 3, output_per_million: 15}
supervisors:
  - name: production
    description: The example fleet.
    config: {heartbeat_interval_seconds: 10, policy_evaluation_interval_seconds: 3, escalation_timeout_seconds: 120}
    masking: {patterns: [card_number, email, secret]}
    assignments:
      - policy: restart-on-memory-leak
      - policy: alert-on-high-cpu
      - policy: large-refund
      - policy: steer-out-of-loop
    supervisors:
      - name: billing
        budgets:
          - {measure: MONEY, period: DAY, limit: 5}
        teams:
          - name: invoicing
        agents:
          - {name: invoice-parser, team: invoicing, labels: {env: demo}}
          - {name: refund-checker, team: invoicing, labels: {env: demo}}
          - name: refund-desk
            description: Scripted. It asks the gate before each refund.
            labels: {env: demo}
            budgets:
              - {measure: CALLS, period: HOUR, limit: 1000}
      - name: support
        teams:
          - name: helpdesk
        agents:
          - {name: ticket-triage, team: helpdesk, labels: {env: demo}}
          - {name: search-indexer, team: helpdesk, labels: {env: demo}}
      - name: shop
        capture: content
        agents:
          - {name: shop-assistant, description: Scripted. Its customers' messages and its tools' results are kept.}
        assignments:
          - policy: look-up-before-changing
          - policy: confirm-before-paying
          - {policy: ask-when-risky, mode: SHADOW}
      - name: research
        teams:
          - {name: analysts, objective: Answer research questions with sources.}
        agents:
          - {name: analyst-1, team: analysts, role: LEAD, capabilities: [research]}
          - {name: analyst-2, team: analysts, capabilities: [research], description: Scripted. Now and then it falls into a loop.}
          - {name: analyst-3, team: analysts, capabilities: [research]}
        assignments:
          - policy: duplicated-work
        supervisors:
          - name: collection
            teams:
              - {name: crawlers, objective: Keep the index of sources fresh.}
            agents:
              - {name: crawler-1, team: crawlers}
              - {name: crawler-2, team: crawlers}
              - {name: crawler-3, team: crawlers}
              - {name: crawler-4, team: crawlers}
              - {name: crawler-5, team: crawlers}
              - {name: crawler-6, team: crawlers}
          - name: archive
            agents:
              - {name: night-archiver, capabilities: [research], description: Scripted. It takes a task and goes silent.}
