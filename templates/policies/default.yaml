# The least disruption that makes each change take effect. What no rule covers reboots.
# The first rule that matches decides. "derive" works the actions out from the contents.
# The rules for common servers, and for plain data, follow these in default.d.
apiVersion: mcagent.io/v1
kind: Policy
metadata:
  name: default
spec:
  # A file that a unit names also takes that unit's action.
  followUnits: true
  rules:
  # Accounts and keys are read at each login, and the ignition section only says how the config is fetched.
  - name: accounts
    kinds: [user, group, sshKeys, ignition]
    actions: [none]

  # A directory's mode and owner are checked at each use.
  - name: directories
    kinds: [directory]
    actions: [none]

  # Units

  # systemd looks this up when the keys are pressed.
  - name: ctrl-alt-del
    units: [ctrl-alt-del.target]
    actions: [daemon-reload]

  # Only a boot goes to this target.
  - name: default-target
    units: [default.target]
    actions: [reboot]

  # These are made to be started, stopped and restarted on a running host, however early they start.
  - name: services
    units: [
      kubelet.service, crio.service, containerd.service, docker.service, docker.socket, podman.socket,
      ssh.service, sshd.service, chrony.service, chronyd.service, systemd-timesyncd.service,
      auditd.service, usbguard.service, rsyslog.service, cron.service, crond.service, irqbalance.service,
      iscsid.service, iscsid.socket, multipathd.service, multipathd.socket, systemd-resolved.service,
      systemd-coredump.socket, systemd-coredump.service, zincati.service, fstrim.timer, podman-auto-update.timer]
    actions: [derive: service]

  # So are these, but a host need not have them: a config that gives one a file is taken to bring it.
  - name: optional-services
    units: [
      NetworkManager.service, k3s.service, k3s-agent.service, rke2-server.service, rke2-agent.service, etcd-member.service,
      podman.service, podman-restart.service, podman-auto-update.service, ssh.socket, sshd.socket, sshd@.service,
      update-engine.service, locksmithd.service, rpm-ostreed.service, rpm-ostreed-automatic.service, rpm-ostree-countme.service,
      systemd-sysupdate.service, bootc-fetch-apply-updates.service, unattended-upgrades.service, fwupd.service,
      getty@*.service, serial-getty@*.service, systemd-journald.service, systemd-oomd.service, ntpd.service, ntpsec.service,
      qemu-guest-agent.service, vmtoolsd.service, amazon-ssm-agent.service, cockpit.socket, avahi-daemon.service, avahi-daemon.socket,
      nginx.service, apache2.service, httpd.service, haproxy.service, keepalived.service, postfix.service, fail2ban.service,
      named.service, unbound.service, dnsmasq.service, smb.service, smbd.service, tailscaled.service, wg-quick@*.service]
    actions: [derive: service]

  # A unit's contents say whether it can change now or means something only at boot.
  - name: units
    kinds: [unit]
    paths: ["/etc/systemd/system/*.{service,socket,timer,path,target,slice,mount,automount,swap}"]
    actions: [derive: unit]

  # A reload runs Podman's generator, and the result is a unit like any other.
  - name: quadlets
    paths:
    - /etc/containers/systemd/**/*.{container,kube,pod,network,volume,image,build,artifact}
    - /etc/containers/systemd/**/*.d/*.conf
    except: [/etc/containers/systemd/users]
    actions: [derive: quadlet]

  # Each line counts as the unit that systemd generates from it.
  - name: fstab
    paths: [/etc/fstab]
    actions: [derive: fstab]

  # A user's own manager is reloaded, and its units follow as the system's do. One that does not run needs nothing.
  - name: user-units
    paths:
    - "/etc/systemd/user/*.{service,socket,timer,path,target,slice}"
    - "/etc/systemd/user/*.*.{d,wants,requires,upholds}/*"
    - "/**/.{config,local/share}/systemd/user/*.{service,socket,timer,path,target,slice}"
    - "/**/.{config,local/share}/systemd/user/*.*.{d,wants,requires,upholds}/*"
    actions: [derive: user-unit]

  # A rootless quadlet is a unit of its user's manager.
  - name: user-quadlets
    paths:
    - /etc/containers/systemd/users/**/*.{container,kube,pod,network,volume,image,build,artifact}
    - /etc/containers/systemd/users/**/*.d/*.conf
    - /**/.config/containers/systemd/**/*.{container,kube,pod,network,volume,image,build,artifact}
    - /**/.config/containers/systemd/**/*.d/*.conf
    actions: [derive: user-quadlet]

  # logind is told, and starts the user's manager, or ends it after the last logout.
  - name: linger
    paths: [/var/lib/systemd/linger/*]
    actions: [derive: linger]

  # Nothing but a boot runs or reads these, though a unit may name them.
  - name: boot-files
    paths: [/etc/rc.local, /etc/rc.d/rc.local, /etc/crypttab, /etc/selinux/config]
    actions: [reboot]

  # The kernel

  # The keys whose effective value changes are set, and a dropped key gets its earlier value.
  - name: sysctl
    paths: [/etc/sysctl.conf, /etc/sysctl.d/*.conf, /usr/lib/sysctl.d/*.conf, /usr/local/lib/sysctl.d/*.conf]
    actions: [derive: sysctl]

  # A new module is loaded, and the sysctl keys that it brings are set. A dropped one that may be in use needs a boot.
  - name: modules-load
    paths: [/etc/modules, /etc/modules-load.d/*.conf, /usr/lib/modules-load.d/*.conf]
    actions: [derive: modules]

  # modprobe reads these at each load, so only a module that may be loaded needs a boot.
  - name: modprobe
    paths: [/etc/modprobe.d/*.conf, /usr/lib/modprobe.d/*.conf]
    actions: [derive: modprobe]

  # udev reads its rules again and goes over the devices. A rename needs a boot.
  - name: udev
    paths: [/etc/udev/rules.d/*.rules, /usr/lib/udev/rules.d/*.rules]
    actions: [{derive: udev, ifRunning: systemd-udevd.service}]

  # The rules are loaded afresh, unless they are locked.
  - name: audit-rules
    paths: [/etc/audit/rules.d/*.rules]
    actions: [derive: audit]

  # auditd refuses a restart, and reads its settings again on SIGHUP, all but local_events.
  - name: auditd
    paths: [/etc/audit/auditd.conf, /etc/audit/plugins.d]
    actions:
    - {derive: audit, ifRunning: auditd.service}
    - run: [systemctl, kill, --kill-who=main, --signal=HUP, auditd.service]
      ifRunning: auditd.service

  # systemd

  # The new lines make their accounts now. A boot would do so only after an update of /usr.
  - name: sysusers
    paths: [/etc/sysusers.d/*.conf, /usr/lib/sysusers.d/*.conf]
    actions: [derive: sysusers]

  # The lines that come into force run now, as at a boot. A rollback restores the paths that they act on.
  - name: tmpfiles
    paths: [/etc/tmpfiles.d/*.conf, /usr/lib/tmpfiles.d/*.conf]
    actions: [derive: tmpfiles]

  # A reload applies the manager's own settings. The defaults for processes need a boot.
  - name: systemd
    paths: [/etc/systemd/system.conf, /etc/systemd/system.conf.d/*.conf]
    actions: [derive: systemd]

  # journald reads its settings when it starts, and keeps its clients' streams over a restart.
  - name: journald
    paths: [/etc/systemd/journald.conf, /etc/systemd/journald.conf.d/*.conf]
    actions:
    - try-restart: systemd-journald.service
    - {run: [journalctl, --flush], ifRunning: systemd-journald.service}

  # logind reads its settings when it starts, and keeps the sessions over a restart.
  - name: logind
    paths: [/etc/systemd/logind.conf, /etc/systemd/logind.conf.d/*.conf]
    actions: [try-restart: systemd-logind.service]

  # These are read at each crash, each sleep and each "systemctl preset".
  - name: coredump
    paths:
    - /etc/systemd/coredump.conf
    - /etc/systemd/coredump.conf.d
    - /etc/systemd/sleep.conf
    - /etc/systemd/sleep.conf.d
    - /etc/systemd/system-preset
    actions: [none]

  # The kernel takes the name at once.
  - name: hostname
    paths: [/etc/hostname]
    actions: [derive: hostname]

  # The C library and systemd notice a new zone. The daemons that schedule and log by it do not.
  - name: time-zone
    paths: [/etc/localtime, /etc/timezone]
    actions: [try-restart: [cron.service, crond.service, rsyslog.service]]

  # Services

  # sshd starts anew on a reload, and open sessions stay.
  - name: sshd
    paths: [/etc/ssh/sshd_config, /etc/ssh/sshd_config.d, /etc/ssh/ssh_host_*]
    validators: [[sshd, -t]]
    actions: [try-reload: [sshd.service, ssh.service]]

  # chronyd has no reload, and keeps the clock's drift over a restart.
  - name: chrony
    paths: [/etc/chrony.conf, /etc/chrony.keys, /etc/chrony.d, /etc/chrony, /etc/sysconfig/chronyd, /etc/default/chrony]
    validators: [[chronyd, -p]]
    actions: [try-restart: [chronyd.service, chrony.service]]

  # timesyncd reads its servers when it starts.
  - name: timesyncd
    paths: [/etc/systemd/timesyncd.conf, /etc/systemd/timesyncd.conf.d/*.conf]
    actions: [try-restart: systemd-timesyncd.service]

  # iscsid reads these when it starts, and the kernel keeps the sessions meanwhile.
  - name: iscsi
    paths: [/etc/iscsi/iscsid.conf, /etc/iscsi/initiatorname.iscsi]
    actions: [try-restart: iscsid.service]

  # A reload has multipathd read its settings and reconfigure its maps.
  - name: multipath
    paths: [/etc/multipath.conf, /etc/multipath/conf.d]
    actions:
    - try-reload: multipathd.service

  # rsyslog reads its settings only when it starts.
  - name: rsyslog
    paths: [/etc/rsyslog.conf, /etc/rsyslog.d]
    validators: [[rsyslogd, -N1]]
    actions: [try-restart: rsyslog.service]

  # USBGuard reads its rules when it starts, and applies them to the devices that are there.
  # It does not start with a file that others may read, so declare mode 0600.
  - name: usbguard
    paths: [/etc/usbguard]
    actions: [try-restart: usbguard.service]

  # Zincati reads its settings when it starts.
  - name: zincati
    paths: [/etc/zincati/config.d]
    actions: [try-restart: zincati.service]

  # The bundle is rebuilt, which a boot would not do. A runtime reads it only when it starts.
  # Without --fresh, Debian's tool overlooks a certificate that is replaced under the same name.
  - name: ca-trust
    paths:
    - /etc/pki/ca-trust/source
    - /usr/share/pki/ca-trust-source
    - /etc/ca-certificates.conf
    - /usr/local/share/ca-certificates
    - /usr/share/ca-certificates
    actions:
    - do: drain
      ifRunning: &runtimes [crio.service, containerd.service, docker.service, k3s.service, k3s-agent.service, rke2-server.service, rke2-agent.service]
    - {try-run: [update-ca-trust, extract], lasting: true}
    - {try-run: [update-ca-certificates, --fresh], lasting: true}
    - try-restart: *runtimes

  # The network

  # udev names a link when it appears, and a link that is up cannot be renamed.
  - name: links
    paths: [/etc/systemd/network/*.link, /etc/systemd/network/*.link.d]
    actions: [reboot]

  # A reload reconfigures the links whose files changed, and makes new virtual devices.
  - name: networkd
    paths: ["/etc/systemd/network/*.{network,netdev}", "/etc/systemd/network/*.{network,netdev}.d/*.conf"]
    actions: [{derive: networkd, ifRunning: systemd-networkd.service}]

  # networkd reads its own settings when it starts, and leaves the links up meanwhile.
  - name: networkd-settings
    paths: [/etc/systemd/networkd.conf, /etc/systemd/networkd.conf.d/*.conf]
    actions: [try-restart: systemd-networkd.service]

  # resolved reads its settings when it starts.
  - name: resolved
    paths: [/etc/systemd/resolved.conf, /etc/systemd/resolved.conf.d/*.conf]
    actions: [try-restart: systemd-resolved.service]

  # The profile is read again and brought up. Bonds, bridges and their ports need a boot.
  - name: connections
    paths: [/etc/NetworkManager/system-connections/*]
    actions: [{derive: keyfile, ifRunning: NetworkManager.service}]

  # A reload skips some of these settings. A restart takes all, and leaves the links up.
  - name: networkmanager
    paths: [/etc/NetworkManager/NetworkManager.conf, /etc/NetworkManager/conf.d/*.conf]
    actions: [try-restart: NetworkManager.service]

  # Containers

  # These are read at each pull or each new pod, or are watched.
  - name: read-by-pods
    paths:
    - /var/lib/kubelet/config.json
    - /var/lib/kubelet/seccomp
    - /etc/kubernetes/manifests
    - /etc/containerd/certs.d
    - /etc/containers/certs.d
    - /etc/docker/certs.d
    - /etc/cni/net.d
    - /etc/crictl.yaml
    actions: [none]

  # The kubelet reads these when it starts, and pods run on. A new way to place pods needs a boot.
  - name: kubelet
    paths:
    - /etc/kubernetes/kubelet.conf
    - /etc/kubernetes/kubelet.conf.d
    - /etc/kubernetes/mcagent.conf.d
    - /**/99-mcagent-kubelet.conf
    - /etc/kubernetes/kubelet.yaml
    - /etc/kubernetes/kubelet-config.{yaml,json}
    - /etc/kubernetes/kubelet-{ca.crt,env,workaround}
    - /etc/kubernetes/kubeconfig
    - /etc/kubernetes/cloud.conf
    - /etc/kubernetes/credential-providers
    - /etc/openshift/kubelet.conf.d
    - /var/lib/kubelet/config.yaml
    - /var/lib/kubelet/instance-config.yaml
    - /var/lib/kubelet/kubeadm-flags.env
    - /etc/sysconfig/kubelet
    - /etc/default/kubelet
    actions:
    - {derive: kubelet, ifRunning: kubelet.service}
    - try-restart: kubelet.service

  # CRI-O reads its signature policy again on a reload, and Podman at each use.
  - name: signatures
    paths:
    - /etc/containers/policy.json
    - /etc/containers/registries.d
    - /etc/crio/policies
    - /etc/machine-config-daemon/no-reboot/containers-gpg.pub
    actions: [try-reload: crio.service]

  # A reload is enough. Pods leave first if an image name may now mean another image.
  - name: registries
    paths: [/etc/containers/registries.conf, /etc/containers/registries.conf.d/*.conf]
    actions:
    - {derive: registries, ifRunning: crio.service}
    - try-reload: crio.service

  # CRI-O reads these when it starts. Pods leave first, and come back under the new settings.
  - name: crio
    paths: [/etc/crio/crio.conf, /etc/crio/crio.conf.d, /etc/sysconfig/crio, /etc/default/crio]
    actions:
    - {do: drain, ifRunning: crio.service}
    - try-restart: crio.service

  # containerd reads these when it starts. Pods leave first, and come back under the new settings.
  - name: containerd
    paths: [/etc/containerd]
    actions:
    - derive: containerd
    - {do: drain, ifRunning: containerd.service}
    - try-restart: containerd.service

  # Docker reads this when it starts. Pods leave first.
  - name: docker
    paths: [/etc/docker/daemon.json, /etc/default/docker, /etc/sysconfig/docker]
    actions:
    - {do: drain, ifRunning: docker.service}
    - try-restart: docker.service

  # Files that are read anew at each use

  # sudo reads these each time. One bad line would lock everyone out of it, and so
  # would two files that clash. Without -f, visudo would also insist on mode 0440, which sudo does not.
  - name: sudoers
    paths: [/etc/sudoers, /etc/sudoers.d]
    validators: [[visudo, -c, -f, "{}"], [visudo, -c, -f, /etc/sudoers]]
    actions: [derive: sudoers]

  # These are shown at each login.
  - name: banners
    paths: [/etc/issue, /etc/issue.net, /etc/issue.d, /etc/motd, /etc/motd.d, /etc/update-motd.d, /etc/ssh/*banner*]
    actions: [none]

  # Each new shell reads these.
  - name: profiles
    paths:
    - /etc/profile
    - /etc/profile.d
    - /etc/bashrc
    - /etc/bash.bashrc
    - /etc/bash_completion.d
    - /etc/csh.{cshrc,login}
    - /etc/zsh
    - /etc/inputrc
    - /etc/environment
    - /etc/skel
    - /etc/tmux.conf
    - /etc/vimrc
    actions: [none]

  # PAM reads its stacks, the limits and the rest at each login.
  - name: pam
    paths: [/etc/pam.d, /etc/security, /etc/securetty, /etc/login.defs, /etc/shells, /etc/nologin, /etc/subuid, /etc/subgid]
    actions: [none]

  # The C library reads these at each look-up, or when they change.
  - name: hosts
    paths: [/etc/hosts, /etc/hosts.allow, /etc/hosts.deny, /etc/resolv.conf]
    actions: [none]

  # ssh and sshd read these at each connection.
  - name: ssh-keys
    paths:
    - /etc/ssh/ssh_config
    - /etc/ssh/ssh_config.d
    - /etc/ssh/ssh_known_hosts
    - /etc/ssh/authorized_keys*
    - /etc/ssh/authorized_keys*/**
    - /etc/ssh/*.pub
    actions: [none]

  # cron notices a new table. One that it would ignore is refused.
  - name: cron
    paths: [/etc/crontab, "/etc/cron.{d,hourly,daily,weekly,monthly}/*", /var/spool/cron/*, /var/spool/cron/crontabs/*]
    except: [/var/spool/cron/atjobs, /var/spool/cron/atspool]
    actions: [derive: cron]

  # The loader reads only its cache, which most boots do not rebuild.
  - name: libraries
    paths: [/etc/ld.so.conf, /etc/ld.so.conf.d]
    actions: [{try-run: [ldconfig], lasting: true}]

  # These tools read their files at each run.
  - name: tools
    paths:
    - /etc/logrotate.conf
    - /etc/apt
    - /etc/dnf
    - /etc/yum.repos.d
    - /etc/pki/rpm-gpg
    actions: [none]

  # A program is read at each run. One that a unit names takes that unit's action.
  - name: scripts
    paths: [/usr/local/bin, /usr/local/sbin, /usr/local/libexec, /opt/bin, /var/usrlocal/bin, /var/usrlocal/sbin]
    fallback: true
    actions: [none]

  # A user's own programs read these when they start. The settings of a user's manager are left to a boot.
  - name: homes
    paths: [/root, /home, /var/home, /var/roothome]
    except: ["/**/.{config,local/share}/{systemd,containers/systemd}/**"]
    fallback: true
    actions: [none]
