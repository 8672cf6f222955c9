# Run it with `prometheus --config.file=examples/connect/prometheus.yml`, once the files
# agent.token (AGENT, with fleet: true) and viewer.token (VIEWER) stand beside it.
global: {scrape_interval: 15s, evaluation_interval: 15s}
rule_files: [rules.yml]

alerting:
  alertmanagers:
    - static_configs: [{targets: ["127.0.0.1:7420"]}]
      authorization: {credentials_file: agent.token}

scrape_configs:
  - job_name: watchbill
    static_configs: [{targets: ["127.0.0.1:7420"]}]
    authorization: {credentials_file: viewer.token}
