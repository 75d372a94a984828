# Web servers and proxies.
apiVersion: mcagent.io/v1
kind: Policy
metadata:
  name: default
spec:
  followUnits: true
  rules:
  # A reload rereads all, but reports success even if it cannot bind a new address. So that restarts.
  - name: nginx
    paths: [/etc/nginx, /etc/pki/nginx]
    ifInstalled: true
    validators: [[nginx, -t, -q]]
    actions: [derive: nginx, try-reload: nginx.service]

  # A graceful restart rereads all but the environment and the limits on processes.
  - name: apache
    paths: [/etc/apache2, /etc/httpd]
    ifInstalled: true
    validators: [[apache2ctl, -t], [httpd, -t]]
    actions: [derive: apache, try-reload: [apache2.service, httpd.service]]

  # A reload starts new workers, but keeps the old ones in silence if it cannot bind a new address.
  - name: haproxy
    paths: [/etc/haproxy]
    ifInstalled: true
    actions: [derive: haproxy, try-reload: haproxy.service]

  # A reload goes through the admin API, and fails if the config does not load.
  - name: caddy
    paths: [/etc/caddy]
    ifInstalled: true
    actions: [derive: caddy, try-reload: caddy.service]

  # Older units of lighttpd only reopen its logs on a reload.
  - name: lighttpd
    paths: [/etc/lighttpd]
    ifInstalled: true
    validators: [[lighttpd, -tt, -f, /etc/lighttpd/lighttpd.conf]]
    actions: [try-restart: lighttpd.service]

  # A reload of Squid skips its cache directories, its shared memory and its workers.
  - name: squid
    paths: [/etc/squid]
    ifInstalled: true
    validators: [[squid, -k, parse]]
    actions: [try-restart: squid.service]

  # A reload compiles the VCL and switches to it, or fails. The cache stays.
  - name: varnish
    paths: [/etc/varnish/**/*.vcl]
    ifInstalled: true
    actions: [try-reload: varnish.service]

  # These read their main settings only when they start.
  - name: traefik
    paths: [/etc/traefik]
    ifInstalled: true
    actions: [try-restart: traefik.service]
  - name: envoy
    paths: [/etc/envoy]
    ifInstalled: true
    actions: [try-restart: envoy.service]
  - name: tinyproxy
    paths: [/etc/tinyproxy]
    ifInstalled: true
    actions: [try-restart: tinyproxy.service]

  # On a reload the master runs itself anew. Debian has a service for each version of PHP.
  - name: php-fpm
    paths: [/etc/php/*/fpm/**, /etc/php-fpm.conf, /etc/php-fpm.d]
    ifInstalled: php*-fpm.service
    actions: [derive: php]

  # PHP-FPM and Apache's module read these when they start, and the command line at each run.
  - name: php
    paths: [/etc/php/*/mods-available/*, /etc/php/*/apache2/**, /etc/php.ini, /etc/php.d]
    ifInstalled: [php*-fpm.service, apache2.service, httpd.service]
    actions: [derive: php, try-reload: [apache2.service, httpd.service]]
