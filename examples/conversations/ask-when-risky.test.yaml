- name: a risky payment
  context: {tool: {name: pay}, conversation: {risk: 0.8}}
  result: true
- name: a usual one
  context: {tool: {name: pay}, conversation: {risk: 0.2}}
  result: false
- name: before there is a model
  events: [{role: user, text: Pay it.}, {tool: {name: pay}}]
  result: false
