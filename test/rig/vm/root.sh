#!/bin/sh -e
# Installs the guests' packages into the directory $1. The rig keeps the result
# for as long as this file is unchanged. There is no udev and no sshd: under
# emulation they would take most of each boot.
root=$1

sources=
for file in /etc/apt/sources.list /etc/apt/sources.list.d/debian.sources; do
	if grep -qs bookworm "$file"; then sources=$file; fi
done

mmdebstrap --quiet --variant=apt --mode=root \
	--dpkgopt=force-unsafe-io \
	--dpkgopt='path-exclude=/usr/share/doc/*' \
	--dpkgopt='path-exclude=/usr/share/locale/*' \
	--dpkgopt='path-exclude=/usr/share/man/*' \
	--include=systemd,systemd-sysv,dbus,kmod,procps,busybox-static \
	--include=linux-image-cloud-amd64,tiny-initramfs,grub-pc-bin,grub2-common,ostree,ostree-boot \
	--essential-hook='chroot "$1" dpkg-divert --quiet --no-rename --add /etc/kernel/postinst.d/tiny-initramfs' \
	bookworm "$root" $sources
