supervisors:
  - name: proxied
    agents:
      - name: clerk
    policies:
      - name: proxied-large-refund
        policy_type: GUARD
        definition:
          condition: tool.name == 'refund' && tool.args.amount >= 500
          actions: [{type: deny, reason: The refund is too large.}]
    assignments:
      - policy: proxied-large-refund
