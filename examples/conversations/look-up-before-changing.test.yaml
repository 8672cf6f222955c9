- name: the order was looked up
  context:
    tool: {name: refund, args: {order: 7}}
    conversation: {calls: [{name: get_order, args: {order: 7}, ok: true, result: {total: 20}}]}
  result: false
- name: another order was looked up, and this one's lookup failed
  context:
    tool: {name: refund, args: {order: 7}}
    conversation:
      calls:
        - {name: get_order, args: {order: 8}, ok: true, result: {total: 20}}
        - {name: get_order, args: {order: 7}, ok: false, result: No such order}
  result: true
  actions: [deny]
