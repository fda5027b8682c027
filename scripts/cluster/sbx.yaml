# SPDX-License-Identifier: MIT
# Pods to run sandboxes in, through `kubectl exec -i POD -- sbxctl serve`. See docs/cluster.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sbx
spec:
  replicas: 2
  selector:
    matchLabels:
      app: sbx
  template:
    metadata:
      labels:
        app: sbx
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Kubernetes unmasks /proc only in a user namespace.
      hostUsers: false
      containers:
        - name: sbx
          image: localhost/sbx
          imagePullPolicy: IfNotPresent
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            runAsGroup: 1000
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
            # A sandbox needs a /proc and mounts of its own, and has its own seccomp filter.
            procMount: Unmasked
            seccompProfile:
              type: Unconfined
            appArmorProfile:
              type: Unconfined
          readinessProbe:
            exec:
              command: [sbx-pod, ready]
            periodSeconds: 30
            timeoutSeconds: 10
          livenessProbe:
            exec:
              command: [sbxctl, pool, status]
            initialDelaySeconds: 5
            periodSeconds: 30
            timeoutSeconds: 10
          resources:
            requests:
              cpu: 500m
              memory: 1Gi
            limits:
              memory: 4Gi
          volumeMounts:
            # Overlays cannot be stored on the container's own file system.
            - name: home
              mountPath: /home/sbx
      volumes:
        - name: home
          emptyDir:
            sizeLimit: 20Gi
