# Only the ingress controller and the monitoring reach the pod. Their namespaces must carry this label.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: heimdall
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: heimdall }
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: { reaches-heimdall: "true" }
      ports:
        - { port: http }
