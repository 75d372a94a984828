# Agents for monitoring, logs, clusters and updates.
apiVersion: mcagent.io/v1
kind: Policy
metadata:
  name: default
spec:
  followUnits: true
  rules:
  # Monitoring and logs

  # A reload rereads the config and the rule files, but reports no failure, so the validator matters.
  - name: prometheus
    paths: ["/etc/prometheus/prometheus.{yml,yaml}", /etc/prometheus/*rules*, /etc/prometheus/*rules*/**]
    ifInstalled: true
    validators: [[promtool, check, config, /etc/prometheus/prometheus.yml]]
    actions: [try-reload: prometheus.service]

  # A restart shows a bad config where amtool is not installed. Silences are kept on disk.
  - name: alertmanager
    paths: [/etc/prometheus/alertmanager.yml, /etc/alertmanager/alertmanager.yml]
    ifInstalled: true
    validators: [[amtool, check-config, "{}"]]
    actions: [try-restart: [prometheus-alertmanager.service, alertmanager.service]]

  # The rest read their settings, or some of them, only when they start.
  - name: node-exporter
    paths: [/etc/default/prometheus-node-exporter, /etc/sysconfig/node_exporter]
    ifInstalled: true
    actions: [try-restart: [prometheus-node-exporter.service, node_exporter.service]]
  - name: grafana
    paths: [/etc/grafana]
    ifInstalled: true
    actions: [try-restart: grafana-server.service]
  - name: alloy
    paths: [/etc/alloy]
    ifInstalled: true
    actions: [try-restart: alloy.service]
  - name: promtail
    paths: [/etc/promtail]
    ifInstalled: true
    actions: [try-restart: promtail.service]
  - name: opentelemetry
    paths: [/etc/otelcol, /etc/otelcol-contrib]
    ifInstalled: true
    actions: [try-restart: [otelcol.service, otelcol-contrib.service]]
  - name: telegraf
    paths: [/etc/telegraf]
    ifInstalled: true
    actions: [try-restart: telegraf.service]
  - name: collectd
    paths: [/etc/collectd, /etc/collectd.conf, /etc/collectd.d]
    ifInstalled: true
    validators: [[collectd, -t]]
    actions: [try-restart: collectd.service]
  - name: zabbix-agent
    paths: [/etc/zabbix/zabbix_agent*, /etc/zabbix/zabbix_agent*/**, /etc/zabbix_agentd.conf]
    ifInstalled: true
    actions: [try-restart: [zabbix-agent.service, zabbix-agent2.service]]
  - name: nrpe
    paths: [/etc/nagios/nrpe*.cfg, /etc/nagios/nrpe.d, /etc/nrpe.d]
    ifInstalled: true
    actions: [try-restart: [nagios-nrpe-server.service, nrpe.service]]
  - name: datadog
    paths: [/etc/datadog-agent]
    ifInstalled: true
    actions: [try-restart: datadog-agent.service]
  - name: netdata
    paths: [/etc/netdata]
    ifInstalled: true
    actions: [try-restart: netdata.service]
  - name: snmpd
    paths: [/etc/snmp/snmpd.conf, /etc/snmp/snmpd.conf.d]
    ifInstalled: true
    actions: [try-restart: snmpd.service]
  - name: monit
    paths: [/etc/monit, /etc/monitrc, /etc/monit.d]
    ifInstalled: true
    validators: [[monit, -t]]
    actions: [try-restart: monit.service]
  - name: smartd
    paths: [/etc/smartd.conf, /etc/smartmontools/smartd.conf]
    ifInstalled: true
    actions: [try-restart: [smartmontools.service, smartd.service]]
  - name: syslog-ng
    paths: [/etc/syslog-ng]
    ifInstalled: true
    validators: [[syslog-ng, --syntax-only]]
    actions: [try-restart: syslog-ng.service]
  - name: fluent-bit
    paths: [/etc/fluent-bit]
    ifInstalled: true
    actions: [try-restart: fluent-bit.service]
  - name: vector
    paths: [/etc/vector]
    ifInstalled: true
    actions: [try-restart: vector.service]
  - name: filebeat
    paths: [/etc/filebeat]
    ifInstalled: true
    actions: [try-restart: filebeat.service]
  - name: journal-upload
    paths: [/etc/systemd/journal-upload.conf, /etc/systemd/journal-upload.conf.d]
    ifInstalled: true
    actions: [try-restart: systemd-journal-upload.service]

  # Clusters

  # k3s and RKE2 watch their manifests, and containerd reads a registry's hosts.toml at each pull.
  - name: rancher-manifests
    paths: ["/var/lib/rancher/{k3s,rke2}/{server/manifests,server/static,agent/pod-manifests,agent/etc/containerd/certs.d}/**"]
    actions: [none]

  # The kubelet and containerd are inside these services, so pods leave first. A new way to place or connect pods needs a boot.
  - name: k3s
    paths: [/etc/rancher/k3s, /var/lib/rancher/k3s/agent/etc, /var/lib/rancher/k3s/agent/images, /etc/systemd/system/k3s*.service.env]
    ifInstalled: true
    actions:
    - {derive: rancher, ifRunning: &k3s [k3s.service, k3s-agent.service]}
    - {do: drain, ifRunning: *k3s}
    - try-restart: *k3s
  - name: rke2
    paths: [/etc/rancher/rke2, /var/lib/rancher/rke2/agent/etc, /var/lib/rancher/rke2/agent/images, /etc/default/rke2-*, /etc/sysconfig/rke2-*]
    ifInstalled: true
    actions:
    - {derive: rancher, ifRunning: &rke2 [rke2-server.service, rke2-agent.service]}
    - {do: drain, ifRunning: *rke2}
    - try-restart: *rke2

  # A reload of these takes only a few of their settings. Nomad's tasks run on.
  - name: consul
    paths: [/etc/consul.d]
    ifInstalled: true
    actions: [try-restart: consul.service]
  - name: nomad
    paths: [/etc/nomad.d]
    ifInstalled: true
    actions: [try-restart: nomad.service]

  # The host

  # Flatcar's updater and its reboot manager read this when they start.
  - name: flatcar-updates
    paths: [/etc/flatcar/update.conf, /etc/coreos/update.conf]
    ifInstalled: true
    actions: [try-restart: [update-engine.service, locksmithd.service]]

  # A reload rereads the settings, and leaves a transaction running.
  - name: rpm-ostreed
    paths: [/etc/rpm-ostreed.conf]
    ifInstalled: true
    actions: [try-reload: rpm-ostreed.service]

  # A restart builds the crash kernel's initramfs again, and loads it.
  - name: kdump
    paths: [/etc/kdump.conf, /etc/sysconfig/kdump]
    ifInstalled: true
    actions: [try-restart: kdump.service]

  # The service sets the keymap and the font of each console. Some systems do not keep it active.
  - name: console
    paths: [/etc/vconsole.conf]
    ifInstalled: true
    actions: [restart: systemd-vconsole-setup.service]

  # The service drops all binary formats, and registers them afresh. A boot skips it while there are none.
  - name: binfmt
    paths: [/etc/binfmt.d/*.conf]
    ifInstalled: true
    actions: [restart: systemd-binfmt.service]

  # These read their settings when they start.
  - name: oomd
    paths: [/etc/systemd/oomd.conf, /etc/systemd/oomd.conf.d]
    ifInstalled: true
    actions: [try-restart: systemd-oomd.service]
  - name: avahi
    paths: [/etc/avahi]
    ifInstalled: true
    actions: [try-restart: avahi-daemon.service]
  - name: cockpit
    paths: [/etc/cockpit]
    ifInstalled: true
    actions: [try-restart: cockpit.service]
