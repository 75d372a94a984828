apiVersion: apps/v1
kind: Deployment
metadata:
  name: mcagent-controller
  namespace: mcagent
spec:
  # One leads. The other takes over when the leader's node is drained or lost.
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: mcagent-controller}
  template:
    metadata:
      labels: {app.kubernetes.io/name: mcagent-controller}
    spec:
      serviceAccountName: mcagent-controller
      priorityClassName: system-cluster-critical
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
      - {key: node-role.kubernetes.io/control-plane, operator: Exists}
      - {key: mcagent.io/unconfigured, operator: Exists}
      - {key: startup-taint.cluster-autoscaler.kubernetes.io/mcagent, operator: Exists}
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {app.kubernetes.io/name: mcagent-controller}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: controller
        image: localhost/mcagent:dev
        imagePullPolicy: IfNotPresent
        args: [controller, --namespace=$(NAMESPACE), '--listen=:8798']
        env:
        - name: NAMESPACE
          valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
        ports:
        - {name: health, containerPort: 8798}
        livenessProbe:
          httpGet: {path: /healthz, port: health}
          timeoutSeconds: 5
          failureThreshold: 6
        readinessProbe:
          httpGet: {path: /healthz, port: health}
          timeoutSeconds: 5
        resources:
          requests: {cpu: 10m, memory: 64Mi}
          limits: {memory: 1Gi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: tmp, mountPath: /tmp}
      volumes:
      - {name: tmp, emptyDir: {}}
