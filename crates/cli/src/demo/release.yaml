apiVersion: fairlead.dev/v1alpha1
kind: FleetRollout
metadata: {name: checkout}
spec:
  release: {version: RELEASE}
  clusters: {matchLabels: {shop: "true"}}
  target: {kind: Deployment, name: checkout}
  checks: [{name: smoke, job: {image: "registry.example/smoke:$(VERSION)"}}]
  gracePeriod: 3s
  waves:
    - {name: canary, selector: {matchLabels: {ring: canary}}, bake: 5s}
    - {name: production, bake: 3s}
