apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: heimdall
spec:
  tls:
    - { hosts: [tenant.mcp.example.com], secretName: heimdall-tls }
  rules:
    - host: tenant.mcp.example.com
      http:
        paths:
          - path: /mcp
            pathType: Exact
            backend:
              service: { name: heimdall, port: { name: http } }
