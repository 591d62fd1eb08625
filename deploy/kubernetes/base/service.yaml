apiVersion: v1
kind: Service
metadata:
  name: heimdall
spec:
  ports:
    - { name: http, port: 80, targetPort: http }
