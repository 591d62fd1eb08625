# One tenant's pod, volume, service and ingress. A tenant's own folder adds its name, its host and its settings.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [statefulset.yaml, service.yaml, ingress.yaml, network-policy.yaml]
labels:
  - pairs: { app.kubernetes.io/name: heimdall }
    includeSelectors: true
