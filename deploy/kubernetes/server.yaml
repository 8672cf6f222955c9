apiVersion: apps/v1
kind: Deployment
metadata: {name: watchbill}
spec:
  replicas: 2
  selector: {matchLabels: {app: watchbill}}
  template:
    metadata: {labels: {app: watchbill}}
    spec:
      automountServiceAccountToken: false
      # Or the Service would set WATCHBILL_ variables of its own.
      enableServiceLinks: false
      containers:
        - name: watchbill
          image: watchbill
          env:
            - {name: WATCHBILL_PUBLIC_URL, value: "https://watchbill.example.com"}
            - {name: WATCHBILL_LOG_FORMAT, value: json}
            - {name: HOME, value: /tmp}
          envFrom: [{secretRef: {name: watchbill}}]
          ports: [{name: http, containerPort: 7420}]
          # It answers only once the database is migrated.
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, failureThreshold: 150}
          livenessProbe: {httpGet: {path: /healthz, port: http}}
          readinessProbe: {httpGet: {path: /readyz, port: http}}
          resources: {requests: {cpu: 500m, memory: 256Mi}, limits: {memory: 1Gi}}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          # Command sensors and MCP servers write here, and nothing else is writable.
          volumeMounts: [{name: scratch, mountPath: /tmp}]
      volumes: [{name: scratch, emptyDir: {sizeLimit: 1Gi}}]
---
apiVersion: v1
kind: Service
metadata: {name: watchbill}
spec:
  selector: {app: watchbill}
  ports: [{name: http, port: 7420}]
