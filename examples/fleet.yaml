# watchbill apply -f examples/fleet.yaml --dry-run
prices:
  - {model: example-model, input_per_million: 3, output_per_million: 15}

policies:
  - name: no-bulk-delete
    policy_type: GUARD
    definition:
      condition: tool.name == "delete_records" && size(tool.args.ids) > 100
      actions:
        - {type: deny, reason: Delete at most 100 records at a time.}

supervisors:
  - name: production
    config: {policy_learning_rate: 0.2}
    masking:
      paths: [tool.args.password]
      patterns: [card_number, email, secret]
    budgets:
      - {measure: MONEY, period: MONTH, limit: 2000}
    assignments:
      - {policy: no-bulk-delete, mode: SHADOW}
    supervisors:
      - name: support
        teams:
          - name: helpdesk
            budgets:
              - {measure: CALLS, period: HOUR, limit: 5000}
        agents:
          - {name: triage-1, team: helpdesk, role: LEAD, labels: {region: eu}}
          - {name: triage-2, team: helpdesk, labels: {region: us}}
        assignments:
          - {policy: no-bulk-delete, team: helpdesk, labels: {region: eu}}
