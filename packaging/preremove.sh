#!/bin/sh
# Managed files and /var/lib/mcagent stay: `mcagent release` is what gives them up.
set -e
case "$1" in remove | 0) ;; *) exit 0 ;; esac
[ -d /run/systemd/system ] || exit 0
# To dpkg, installing a removed package looks like an upgrade, which starts nothing.
if systemctl --quiet is-active mcagent.service; then : >/run/mcagent.removed; fi
for unit in mcagent.service mcagent-watch.service mcagent-server.service; do
	systemctl stop $unit 2>/dev/null || true
done
