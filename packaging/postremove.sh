#!/bin/sh
# After dpkg's "remove" the units stay enabled, for a later install to pick up.
set -e
case "$1" in
purge | 0)
	rm -f /etc/systemd/system/multi-user.target.wants/mcagent.service \
		/etc/systemd/system/multi-user.target.wants/mcagent-server.service
	;;
esac
if [ -d /run/systemd/system ]; then systemctl daemon-reload || true; fi
