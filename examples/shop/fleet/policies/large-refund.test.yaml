- name: a small refund goes through
  context: {tool: {name: refund, args: {amount: 20}}}
  result: false
- name: a large refund waits for a person
  context: {tool: {name: refund, args: {amount: 900}}}
  result: true
  actions: [require_approval]
