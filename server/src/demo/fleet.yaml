prices:
  - {model: example-model, input_per_million: 3, output_per_million: 15}
supervisors:
  - name: production
    description: The example fleet.
    masking: {patterns: [card_number, email, secret]}
    assignments:
      - policy: restart-on-memory-leak
      - policy: alert-on-high-cpu
      - policy: alert-on-crash
      - policy: large-refund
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
