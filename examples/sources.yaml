# One source of each kind. Try them without a cluster:
#   fairlead eval examples/sources.yaml examples/deployments.yaml --kubernetes-version 1.34.3
---
apiVersion: lib.projectsveltos.io/v1beta1
kind: Classifier
metadata: {name: modern-shop}
spec:
  classifierLabels: [{key: shop, value: "true"}]
  kubernetesVersionConstraints: [{comparison: GreaterThanOrEqualTo, version: "1.30"}]
  deployedResourceConstraint:
    resourceSelectors: [{group: apps, version: v1, kind: Deployment, namespace: shop, name: web}]
---
apiVersion: lib.projectsveltos.io/v1beta1
kind: HealthCheck
metadata: {name: replicas}
spec:
  resourceSelectors: [{group: apps, version: v1, kind: Deployment, namespace: shop}]
  evaluateHealth: |
    function evaluate()
      local verdicts = {}
      for _, deployment in ipairs(resources) do
        local ready = (deployment.status or {}).readyReplicas or 0
        table.insert(verdicts, {
          resource = deployment,
          status = ready >= deployment.spec.replicas and "Healthy" or "Progressing",
          message = ready .. " of " .. deployment.spec.replicas .. " ready",
        })
      end
      return {resources = verdicts}
    end
---
apiVersion: lib.projectsveltos.io/v1beta1
kind: EventSource
metadata: {name: single-replica}
spec:
  resourceSelectors:
    - group: apps
      version: v1
      kind: Deployment
      labelFilters: [{key: tier, operation: Different, value: test}]
      evaluateCEL: [{name: alone, rule: resource.spec.replicas == 1}]
