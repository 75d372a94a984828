#!/bin/sh
# Applies one example to a scratch folder, then plans and applies a second.
# It needs no root, and changes nothing outside that folder.
set -eu

mcagent=${1:-mcagent}
examples=$(dirname "$0")
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT

show() {
	printf '\n$ mcagent %s\n' "$*"
	"$mcagent" "$@"
}

# The host that we pretend to manage has chrony, and a banner of its own.
mkdir -p "$root/etc" "$root/usr/lib/systemd/system"
echo 'Welcome.' >"$root/etc/motd"
printf '[Service]\nExecStart=/usr/sbin/chronyd -n\n' >"$root/usr/lib/systemd/system/chrony.service"
chmod -R go+rX "$root"/*

show apply --root "$root" --yes "$examples/web-v1.bu"
show plan --root "$root" "$examples/web-v2.bu"
show apply --root "$root" --yes --diff=false "$examples/web-v2.bu"
show history --root "$root"
show verify --root "$root"
