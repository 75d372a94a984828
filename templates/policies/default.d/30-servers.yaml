# Servers of names, addresses, time, mail, files and accounts.
apiVersion: mcagent.io/v1
kind: Policy
metadata:
  name: default
spec:
  followUnits: true
  rules:
  # DNS and DHCP

  # A reload rereads the settings and the zones, and on RHEL reports no failure. With -z the validator loads the zones too.
  - name: bind
    paths: [/etc/bind, /etc/named.conf, /etc/named, /etc/named.rfc1912.zones, "/var/named/*.{zone,db}"]
    except: [/etc/bind/rndc.*]
    ifInstalled: true
    validators: [[named-checkconf, -z]]
    actions: [try-reload: [named.service, named-chroot.service]]

  # A reload of Unbound keeps the old interfaces and ports.
  - name: unbound
    paths: [/etc/unbound]
    ifInstalled: true
    validators: [[unbound-checkconf]]
    actions: [try-restart: unbound.service]

  # A reload of dnsmasq does not read its settings again. On Debian only the service names dnsmasq.d, so each file is tested alone.
  - name: dnsmasq
    paths: [/etc/dnsmasq.conf, /etc/dnsmasq.d]
    ifInstalled: true
    validators: [[dnsmasq, --test, "--conf-file={}"]]
    actions: [try-restart: dnsmasq.service]

  # This restarts the dnsmasq that NetworkManager runs.
  - name: networkmanager-dnsmasq
    paths: [/etc/NetworkManager/dnsmasq.d]
    ifInstalled: true
    actions: [{run: [nmcli, general, reload, dns-full], ifRunning: NetworkManager.service}]

  # dhcpd has no reload.
  - name: dhcpd
    paths: [/etc/dhcp/dhcpd.conf]
    ifInstalled: true
    validators: [[dhcpd, -t, -cf, "{}"]]
    actions: [try-restart: [isc-dhcp-server.service, dhcpd.service]]
  - name: dhcpd6
    paths: [/etc/dhcp/dhcpd6.conf]
    ifInstalled: true
    validators: [[dhcpd, "-6", -t, -cf, "{}"]]
    actions: [try-restart: [isc-dhcp-server.service, isc-dhcp-server6.service, dhcpd6.service]]

  # Debian's units of Kea have no reload. Its validator is left out, since Debian's AppArmor profile denies it to root.
  - name: kea-dhcp4
    paths: [/etc/kea/kea-dhcp4.conf]
    ifInstalled: true
    actions: [try-restart: [kea-dhcp4-server.service, kea-dhcp4.service]]
  - name: kea-dhcp6
    paths: [/etc/kea/kea-dhcp6.conf]
    ifInstalled: true
    actions: [try-restart: [kea-dhcp6-server.service, kea-dhcp6.service]]

  # Time. Neither has a reload.

  - name: ntpd
    paths: [/etc/ntp.conf, /etc/ntpsec]
    ifInstalled: true
    actions: [try-restart: [ntpd.service, ntpsec.service, ntp.service]]
  - name: ptp
    paths: [/etc/ptp4l.conf, /etc/sysconfig/ptp4l, /etc/sysconfig/phc2sys]
    ifInstalled: true
    actions: [try-restart: [ptp4l.service, phc2sys.service]]

  # Mail

  # A reload of Postfix keeps the old interfaces. Its indexed tables are rebuilt, which a boot would not do.
  - name: postfix
    paths: [/etc/postfix]
    ifInstalled: true
    validators: [[postconf, -n]]
    actions: [derive: postfix, try-restart: postfix.service]

  # The mail server reads the index, or the file itself, for each message.
  - name: aliases
    paths: [/etc/aliases]
    actions: [{try-run: [newaliases], lasting: true}]

  # Debian's service builds the config from its parts when it starts.
  - name: exim
    paths: [/etc/exim4, /etc/exim]
    ifInstalled: true
    actions: [try-restart: [exim4.service, exim.service]]

  # A reload of Dovecot leaves open sessions on the old settings.
  - name: dovecot
    paths: [/etc/dovecot]
    ifInstalled: true
    validators: [[doveconf, -n]]
    actions: [try-restart: dovecot.service]

  # A reload of OpenDKIM keeps the old socket and user.
  - name: opendkim
    paths: [/etc/opendkim.conf, /etc/opendkim, /etc/dkimkeys]
    ifInstalled: true
    validators: [[opendkim, -n]]
    actions: [try-restart: opendkim.service]

  # Files

  # The unit's own reload hides a failure of exportfs.
  - name: nfs-exports
    paths: [/etc/exports, /etc/exports.d/*.exports]
    ifInstalled: true
    actions: [{run: [exportfs, -ra], ifRunning: nfs-server.service}]

  # A reload of Samba leaves open connections, and the interfaces, as they were.
  - name: samba
    paths: [/etc/samba/*.conf, /etc/samba/*.d/*.conf]
    ifInstalled: true
    validators: [[testparm, -s]]
    actions: [try-restart: [smbd.service, nmbd.service, smb.service, nmb.service, winbind.service, samba-ad-dc.service, samba.service]]

  # A reload of vsftpd keeps the old listener.
  - name: vsftpd
    paths: [/etc/vsftpd.conf, /etc/vsftpd/vsftpd.conf]
    ifInstalled: true
    actions: [try-restart: vsftpd.service]

  # rsync rereads its modules at each connection, and its port only when it starts.
  - name: rsyncd
    paths: [/etc/rsyncd.conf]
    ifInstalled: true
    actions: [try-restart: [rsync.service, rsyncd.service]]

  # Mounts that are in use stay over a restart.
  - name: autofs
    paths: [/etc/auto.*, /etc/auto.master.d, /etc/autofs.conf]
    ifInstalled: true
    actions: [try-restart: autofs.service]

  # Directory clients. Neither has a reload.

  - name: sssd
    paths: [/etc/sssd]
    ifInstalled: true
    validators: [[sssctl, config-check]]
    actions: [try-restart: sssd.service]
  - name: nslcd
    paths: [/etc/nslcd.conf]
    ifInstalled: true
    actions: [try-restart: nslcd.service]

  # Tools read these at each run, and the daemons when they start.
  - name: kerberos-and-ldap
    paths: [/etc/krb5.conf, /etc/krb5.conf.d, /etc/ldap/ldap.conf, /etc/openldap/ldap.conf]
    actions: [try-restart: [sssd.service, nslcd.service, winbind.service, rpc-gssd.service, gssproxy.service, krb5-kdc.service, krb5kdc.service]]
