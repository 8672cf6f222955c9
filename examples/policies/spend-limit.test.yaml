- name: at the limit
  events: [&thought {kind: model_call, usage: {cost: 2.5}}, *thought, &call {tool: {name: search}}]
  result: false
- name: over it
  events: [*thought, *thought, {kind: model_call, usage: {cost: 0.01}}, *call]
  result: true
  actions: [require_approval]
