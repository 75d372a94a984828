apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: mcagent-agent
  namespace: mcagent
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: mcagent-agent}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels: {app.kubernetes.io/name: mcagent-agent}
    spec:
      serviceAccountName: mcagent-agent
      priorityClassName: system-node-critical
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
      - operator: Exists
      # The host's network works before, and without, the pod network.
      hostNetwork: true
      hostPID: true
      dnsPolicy: Default
      # Time to reach a safe point. Being killed sooner loses nothing either.
      terminationGracePeriodSeconds: 120
      containers:
      - name: agent
        image: localhost/mcagent:dev
        imagePullPolicy: IfNotPresent
        args: [daemon, --node-name=$(NODE_NAME), --root-mount=/rootfs, '--listen=127.0.0.1:8797']
        env:
        - name: NODE_NAME
          valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
        livenessProbe:
          httpGet: {host: 127.0.0.1, port: 8797, path: /healthz}
          timeoutSeconds: 5
          failureThreshold: 6
        # Not /readyz: a node that waits or has failed must not hold up the DaemonSet's own update.
        readinessProbe:
          httpGet: {host: 127.0.0.1, port: 8797, path: /healthz}
          timeoutSeconds: 5
        # No memory limit: the commands that a policy runs count against the pod.
        resources:
          requests: {cpu: 10m, memory: 48Mi}
        securityContext:
          privileged: true
        volumeMounts:
        - {name: root, mountPath: /rootfs, mountPropagation: HostToContainer}
      volumes:
      - name: root
        hostPath: {path: /, type: Directory}
