apiVersion: v1
kind: Namespace
metadata:
  name: heimdall-team-a
  labels:
    pod-security.kubernetes.io/enforce: restricted
