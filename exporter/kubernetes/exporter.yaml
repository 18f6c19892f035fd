# The exporter as a Deployment of its own. The Secret `qmon` holds QMON_DATABASE_URL and QMON_BROKER_URL.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: qmon-exporter
spec:
  # They report the same values, so one can restart without a gap.
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: qmon-exporter
  template:
    metadata:
      labels:
        app.kubernetes.io/name: qmon-exporter
        dramatiq-qmon/application: shop
    spec:
      containers:
        - name: exporter
          # Built from exporter/Dockerfile and pushed to your registry.
          image: registry.example/dramatiq-qmon:0.1.0
          envFrom:
            - secretRef:
                name: qmon
          ports:
            - name: qmon-metrics
              containerPort: 19191
          # It stays 200 while a source is down, which is when the exporter has most to say.
          readinessProbe: &healthz
            httpGet:
              path: /healthz
              port: qmon-metrics
          livenessProbe: *healthz
          resources:
            requests:
              cpu: 50m
              memory: 96Mi
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
