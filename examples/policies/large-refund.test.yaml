- name: a small refund
  context: {tool: {name: refund, args: {amount: 499.99}}}
  result: false
- name: a large one
  context: {tool: {name: refund, args: {amount: 500}}}
  result: true
  actions: [require_approval]
- name: an amount given as text cannot be decided, so the call is held
  context: {tool: {name: refund, args: {amount: "9000"}}}
  result: unknown
- name: another tool
  context: {tool: {name: search, args: {}}}
  result: false
