# Firewalls, VPNs and routing.
apiVersion: mcagent.io/v1
kind: Policy
metadata:
  name: default
spec:
  followUnits: true
  rules:
  # Firewalls. Loading one may flush the rules of Docker, Podman and others, which then put theirs back.
  # Nothing but a boot brings back all of a Kubernetes node's.

  - name: nftables
    paths: [/etc/nftables.conf, /etc/nftables.d, /etc/nftables, /etc/sysconfig/nftables.conf]
    ifInstalled: true
    actions: [try-reload: nftables.service, derive: nftables]

  # Debian's unit has no reload, and may open the host while it restarts.
  - name: iptables-persistent
    paths: ["/etc/iptables/rules.v{4,6}"]
    ifInstalled: true
    actions:
    - {run: [netfilter-persistent, start], ifRunning: netfilter-persistent.service}
    - {derive: iptables, ifRunning: netfilter-persistent.service}
  - name: iptables
    paths: [/etc/sysconfig/iptables]
    ifInstalled: true
    actions: [try-reload: iptables.service, {derive: iptables, ifRunning: iptables.service}]
  - name: ip6tables
    paths: [/etc/sysconfig/ip6tables]
    ifInstalled: true
    actions: [try-reload: ip6tables.service, {derive: iptables, ifRunning: ip6tables.service}]

  # The unit's own reload is a signal, and reports no failure. firewalld.conf may switch the backend, so it is left out.
  - name: firewalld
    paths: [/etc/firewalld/**/*.xml]
    ifInstalled: true
    validators: [[firewall-offline-cmd, --check-config]]
    actions:
    - {run: [firewall-cmd, --reload], ifRunning: firewalld.service}
    - {derive: firewalld, ifRunning: firewalld.service}

  # ufw loads its own chains afresh, and leaves the others.
  - name: ufw
    paths: [/etc/ufw/*.rules]
    ifInstalled: true
    actions:
    - {run: [ufw, reload], ifRunning: ufw.service}
    - {derive: ufw, ifRunning: ufw.service}

  # A reload of fail2ban keeps a jail's old actions. Bans are restored after a restart.
  - name: fail2ban
    paths: [/etc/fail2ban]
    ifInstalled: true
    validators: [[fail2ban-client, --test]]
    actions: [try-restart: fail2ban.service]

  # VPNs

  # A tunnel's own instance restarts. A reload of wg-quick would skip its addresses and routes.
  - name: wireguard
    paths: [/etc/wireguard/*.conf]
    ifInstalled: wg-quick@.service
    actions: [derive: tunnel]
  - name: openvpn
    paths: [/etc/openvpn]
    except: [/etc/openvpn/easy-rsa]
    ifInstalled: [openvpn@.service, openvpn-server@.service, openvpn-client@.service]
    actions: [derive: tunnel]

  # A reload leaves the tunnels that are up on their old settings.
  - name: ipsec
    paths: [/etc/ipsec.conf, /etc/ipsec.secrets, /etc/ipsec.d, /etc/swanctl, /etc/strongswan, /etc/strongswan.conf, /etc/strongswan.d]
    ifInstalled: true
    actions: [try-restart: [ipsec.service, strongswan.service, strongswan-starter.service]]

  # These read their settings when they start.
  - name: tailscale
    paths: [/etc/default/tailscaled]
    ifInstalled: true
    actions: [try-restart: tailscaled.service]
  - name: cloudflared
    paths: [/etc/cloudflared]
    ifInstalled: true
    actions: [try-restart: cloudflared.service]

  # Routing

  # A reload rereads the config, and keeps the virtual addresses where they are.
  - name: keepalived
    paths: [/etc/keepalived]
    ifInstalled: true
    actions: [derive: keepalived, try-reload: keepalived.service]

  # The unit's reload exits with 0 on a bad config, so the validator matters.
  - name: bird
    paths: [/etc/bird.conf, /etc/bird/**/*.conf]
    except: [/etc/bird/bird6.conf]
    ifInstalled: true
    validators: [[bird, -p]]
    actions: [try-reload: bird.service]

  # A reload of FRR needs a script that is packaged apart, and starts no new daemon's config afresh.
  - name: frr
    paths: [/etc/frr]
    ifInstalled: true
    actions: [try-restart: frr.service]
