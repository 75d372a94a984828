#!/bin/sh
# dpkg passes "configure" and the version it replaces; rpm, how many versions are installed.
set -e
command -v systemctl >/dev/null || exit 0

case "$1:${2:-}" in
configure: | 1:) first=yes ;;
configure:* | [2-9]:) first=no ;;
*) exit 0 ;;
esac

# With nothing in config.d the daemon changes nothing, so it is safe to start.
if [ $first = yes ]; then systemctl --quiet enable mcagent.service || true; fi
[ -d /run/systemd/system ] || exit 0
systemctl daemon-reload || true
if rm /run/mcagent.removed 2>/dev/null || [ $first = yes ]; then
	systemctl start mcagent.service || true
else
	# The daemon stops only at a safe point, and may itself be running this upgrade.
	for unit in mcagent.service mcagent-server.service; do
		systemctl --no-block try-restart $unit 2>/dev/null || true
	done
fi
