- name: three failures
  events: [&failed {tool: {name: book}, ok: false}, *failed, *failed]
  result: true
  actions: [steer_agent]
- name: one of them was too long ago
  events:
    - {tool: {name: book}, ok: false, at: 2026-03-02T09:00:00Z}
    - {tool: {name: book}, ok: false, at: 2026-03-02T09:09:00Z}
    - {tool: {name: book}, ok: false, at: 2026-03-02T09:10:00Z}
  result: false
