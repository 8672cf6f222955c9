groups:
  - name: watchbill
    rules:
      - alert: CallsAreWaiting
        expr: watchbill_approvals_pending{kind="call"} > 0
        labels: {severity: critical}
        annotations: {summary: "{{ $value }} held calls wait for a person."}
