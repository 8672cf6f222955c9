# Restarts the Deployment that an agent's `deployment` label names. Give the agents' supervisor an
# EXECUTOR channel with the url http://watchbill-executor:8080 and the secret EXECUTOR.
apiVersion: v1
kind: ServiceAccount
metadata: {name: watchbill-executor}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: watchbill-executor}
rules:
  # List the Deployments that it may restart.
  - {apiGroups: [apps], resources: [deployments], resourceNames: [billing-agent], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: watchbill-executor}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: watchbill-executor}
subjects: [{kind: ServiceAccount, name: watchbill-executor}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: watchbill-executor}
spec:
  selector: {matchLabels: {app: watchbill-executor}}
  template:
    metadata: {labels: {app: watchbill-executor}}
    spec:
      serviceAccountName: watchbill-executor
      containers:
        - name: executor
          image: python:3.12-slim
          command: [python3, /executor/restart_executor.py]
          env:
            - name: SIGNING_SECRET
              valueFrom: {secretKeyRef: {name: watchbill, key: WATCHBILL_SECRET_EXECUTOR}}
          ports: [{containerPort: 8080}]
          volumeMounts: [{name: code, mountPath: /executor}]
          securityContext: {runAsUser: 65534, readOnlyRootFilesystem: true, allowPrivilegeEscalation: false}
      volumes: [{name: code, configMap: {name: watchbill-executor}}]
---
apiVersion: v1
kind: Service
metadata: {name: watchbill-executor}
spec:
  selector: {app: watchbill-executor}
  ports: [{port: 8080}]
