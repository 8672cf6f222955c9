# A support desk. It needs a model (see docs/runs.md), and its tools:
#
#   python3 examples/support-desk/tools.py &
#   watchbill apply -f examples/support-desk/fleet.yaml
#   watchbill run -s support-desk "Refund order 1234"
supervisors:
  - name: support-desk
    description: Answers customers about their orders, refunds and parcels.
    runs:
      delegates: [order, refund, shipping]
      limits: {max_steps: 30}

    tools:
      get_order:
        protocol: GET
        url: http://127.0.0.1:7430/order
        description: Gives an order's items, total and status.
        parameters: &by_order
          type: object
          properties:
            order: {type: integer, description: The order's number.}
          required: [order]
      track_parcel:
        protocol: GET
        url: http://127.0.0.1:7430/parcel
        description: Says where an order's parcel is.
        parameters: *by_order
      refund_order:
        url: http://127.0.0.1:7430/refund
        description: Pays money back for an order.
        parameters:
          type: object
          properties:
            order: {type: integer}
            amount: {type: number, exclusiveMinimum: 0}
          required: [order, amount]

    agents:
      - name: order
        description: Looks orders up.
        capabilities: [orders]
        hosted: {tools: [get_order]}
      - name: refund
        description: Refunds orders.
        capabilities: [refunds]
        hosted:
          prompt: You refund orders. Look the order up with get_order first, never pay back more than its total, and say what you did.
          tools: [get_order, refund_order]
      - name: shipping
        description: Tracks parcels.
        capabilities: [tracking]
        hosted: {tools: [track_parcel]}

    policies:
      - name: desk-no-account-deletion
        policy_type: INTENT_GUARD
        definition:
          triggers: {keywords: [delete my account, close my account]}
          action: block
          reply: I cannot close accounts. You can do that under Settings.
      - name: desk-large-refund
        policy_type: GUARD
        definition:
          condition: tool.name == 'refund_order' && tool.args.amount >= 500
          actions: [{type: require_approval, reason: "A refund of ${tool.args.amount} is large."}]
      - name: desk-no-card-numbers
        policy_type: OUTPUT_FORMATTER
        definition:
          redact: {patterns: [card_number]}
    assignments:
      - policy: desk-no-account-deletion
      - policy: desk-large-refund
      - policy: desk-no-card-numbers
