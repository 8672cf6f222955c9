- name: three in a row
  events: [&odd {kind: metric, metrics: {anomaly_score: 0.9}}, *odd, *odd]
  result: true
  actions: [quarantine_agent]
- name: a normal reading starts the count again
  events: [*odd, *odd, {kind: metric, metrics: {anomaly_score: 0.1}}, *odd]
  result: false
