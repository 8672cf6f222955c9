- name: the record's address
  context:
    tool: {name: send_mail, args: {to: Buyer@example.com}}
    conversation: {calls: [{name: get_customer, args: {}, ok: true, result: {email: buyer@example.com}}]}
  result: false
- name: the address of a customer who was looked up earlier
  context:
    tool: {name: send_mail, args: {to: first@example.com}}
    conversation:
      calls:
        - {name: get_customer, args: {}, ok: true, result: {email: first@example.com}}
        - {name: get_customer, args: {}, ok: true, result: {email: second@example.com}}
  result: true
- name: no record was read
  context: {tool: {name: send_mail, args: {to: buyer@example.com}}, conversation: {calls: []}}
  result: true
  actions: [deny]
