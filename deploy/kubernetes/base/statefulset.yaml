apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: heimdall
spec:
  # Sessions, background jobs and pending requests live in the one process.
  replicas: 1
  serviceName: heimdall
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 90
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: heimdall
          image: heimdall
          # The ingress ends TLS.
          args: [serve, --http, "0.0.0.0:3000", --allow-plain-http]
          ports:
            - { name: http, containerPort: 3000 }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          resources:
            requests: { cpu: 250m, memory: 512Mi }
            limits: { memory: 4Gi }
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
          volumeMounts:
            - { name: data, mountPath: /var/lib/heimdall }
            - { name: settings, mountPath: /etc/heimdall, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: settings
          projected:
            defaultMode: 0440
            sources:
              - configMap: { name: heimdall }
              - secret: { name: heimdall-token }
        - name: tmp
          emptyDir: { sizeLimit: 1Gi }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 20Gi }
