# A worker with a journal that outlives its container, and the exporter as an optional sidecar.
# Where workers scale to zero, no sidecar is left to report: use exporter.yaml.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker-interactive
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: worker-interactive
  template:
    metadata:
      labels:
        app.kubernetes.io/name: worker-interactive
        dramatiq-qmon/application: shop
    spec:
      # One user for both containers, so that the sidecar can store what a crashed worker left.
      securityContext:
        runAsUser: 65534
        runAsNonRoot: true
      containers:
        - name: worker
          image: registry.example/shop:1.0
          command: [dramatiq, shop, --queues, interactive]
          envFrom: &addresses
            - secretRef:
                name: qmon
          env: &journal
            - name: QMON_JOURNAL_DIR
              value: /var/lib/qmon
          volumeMounts: &mounts
            - name: qmon-journal
              mountPath: /var/lib/qmon
        - name: exporter
          image: registry.example/dramatiq-qmon:0.1.0
          envFrom: *addresses
          env: *journal
          volumeMounts: *mounts
          ports:
            - name: qmon-metrics
              containerPort: 19191
      volumes:
        - name: qmon-journal
          emptyDir:
            # Above journal_size, since a pod that passes this is evicted.
            sizeLimit: 512Mi
