# Needs a Secret named streamer with the entry `token`. Set the image, and the config below.
apiVersion: v1
kind: ConfigMap
metadata:
  name: streamer
data:
  streamer.yaml: |
    state: /var/lib/streamer/state.db
    listen: 0.0.0.0:9712
    token: ${STREAMER_TOKEN}
    memory: 1GB  # keep it well under the container's limit
    time: ts
    emit: alerts
    kafka:
      bootstrap_servers: [kafka:9092]
      topics: [requests]
      output_topic: alerts
    models:
      errors:
        family: beta
        key: route
        value: status
        true_when: ">= 500"
        half_life: 1h
        alert_on: high
        export_keys: {alerting: true, top: 20}  # /metrics names these routes
---
apiVersion: v1
kind: Service
metadata:
  name: streamer
  labels: {app.kubernetes.io/name: streamer}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: streamer}
  ports:
    - {name: http, port: 9712, targetPort: http}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: streamer
spec:
  replicas: 1  # more need kafka.changelog_topic; without it, each would read every event
  serviceName: streamer
  podManagementPolicy: Parallel  # or an update would wait for a pod that can never be ready
  selector:
    matchLabels: {app.kubernetes.io/name: streamer}
  template:
    metadata:
      labels: {app.kubernetes.io/name: streamer}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9712"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60  # for the last checkpoint
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch  # or each start would open the state to the group
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: streamer
          image: registry.example/streamer:0.1.0
          args: [run, --config, /etc/streamer/streamer.yaml, --log-format, json]
          env:
            - name: STREAMER_TOKEN
              valueFrom:
                secretKeyRef: {name: streamer, key: token}
          ports:
            - {name: http, containerPort: 9712}
          startupProbe:  # allows for a long replay after a crash
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 1536Mi}
            limits: {memory: 1536Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/streamer, readOnly: true}
            - {name: state, mountPath: /var/lib/streamer}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: streamer}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
