# Objects for `fairlead eval`, cut down from `kubectl get deployments -n shop -o yaml`. They are not for applying.
apiVersion: v1
kind: List
items:
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web, namespace: shop}
    spec: {replicas: 3}
    status: {readyReplicas: 2}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: till, namespace: shop}
    spec: {replicas: 1}
    status: {readyReplicas: 1}
