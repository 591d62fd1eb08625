apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: heimdall-team-a
resources: [namespace.yaml, ../base]
images:
  - { name: heimdall, newName: registry.example.com/heimdall, newTag: 0.1.0 }
configMapGenerator:
  - { name: heimdall, files: [heimdall.yaml] }
patches:
  - target: { kind: Ingress }
    patch: |
      - { op: replace, path: /spec/rules/0/host, value: team-a.mcp.example.com }
      - { op: replace, path: /spec/tls/0/hosts/0, value: team-a.mcp.example.com }
