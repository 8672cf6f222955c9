# Untested: it has passed `kubectl kustomize`, and has not been applied to a cluster.
#   kubectl create secret generic watchbill \
#     --from-literal=WATCHBILL_DATABASE=postgres://… \
#     --from-literal=WATCHBILL_ADMIN_TOKEN=$(openssl rand -hex 32) \
#     --from-literal=WATCHBILL_SECRET_EXECUTOR=whsec_$(openssl rand -base64 32)
#   kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [server.yaml, executor.yaml]
images:
  # Build deploy/Dockerfile, push it, and name it here.
  - {name: watchbill, newName: images.example.com/watchbill, newTag: 0.1.0}
configMapGenerator:
  - {name: watchbill-executor, files: [restart_executor.py]}
