#!/bin/sh -e
# Builds grub.img and ostree.img in the directory $1. The rig keeps them for as
# long as this file is unchanged. There is no sshd, and udev is masked: under
# emulation they would take most of each boot.
mkdir -p "$1"
cd "$1"
root=$PWD/root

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
	--include=udev,auditd,multipath-tools,open-iscsi,systemd-timesyncd \
	--include=selinux-policy-default,policycoreutils,selinux-utils \
	--essential-hook='chroot "$1" dpkg-divert --quiet --no-rename --add /etc/kernel/postinst.d/tiny-initramfs' \
	bookworm "$root" $sources
kernel=$(ls root/usr/lib/modules)
mv root/etc/selinux root/etc/selinux.off # until a test wants it

# The initramfs mounts the disk, and on OSTree the deployment.
mkdir -p initrd/bin initrd/proc initrd/sys initrd/dev initrd/run initrd/sysroot
cp root/bin/busybox root/usr/lib/ostree/ostree-prepare-root initrd/bin/
chroot root ldd /usr/lib/ostree/ostree-prepare-root | grep -o '/[^ ]*' | while read -r library; do
	mkdir -p "initrd${library%/*}"
	chroot root cat "$library" >"initrd$library"
	chmod +x "initrd$library"
done
cat >initrd/init <<'END'
#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev; mount -t tmpfs run /run
for module in /*.ko; do insmod $module; done
mount -t ext4 /dev/vda1 /sysroot
if grep -q ostree= /proc/cmdline; then ostree-prepare-root /sysroot; fi
for dir in proc sys dev run; do mount --move /$dir /sysroot/$dir; done
exec switch_root /sysroot /sbin/init
END
chmod +x initrd/init
n=10
for module in $(chroot root modprobe -S "$kernel" -a --show-depends virtio_pci virtio_blk virtio_net ext4 | awk '$1 == "insmod" && !seen[$2]++ {print $2}'); do
	cp "root$module" "initrd/$((n += 1)).ko"
done
(cd initrd && find . | ../root/bin/busybox cpio -o -H newc) >"root/boot/initrd.img-$kernel"

# Each connection brings one script, and gets its output and exit status. The second disk has mcagent.
cat >root/usr/bin/rig-command <<'END'
#!/bin/sh
read -r script
dir=$(mktemp -d -p /run)
echo "$script" | base64 -d >$dir/script
PATH=/run/tools:/usr/sbin:/usr/bin sh -e $dir/script >$dir/out 2>$dir/err </dev/null
echo "$? $(base64 -w0 $dir/out) $(base64 -w0 $dir/err) ."
rm -r $dir
END
chmod +x root/usr/bin/rig-command
cat >root/usr/lib/systemd/system/rig.service <<'END'
[Service]
ExecStartPre=sh -c 'mkdir /run/tools; mount -r /dev/vdb /run/tools; busybox ifconfig eth0 10.0.2.15 up'
ExecStart=busybox nc -ll -p 23 -e /usr/bin/rig-command
TimeoutStopSec=2
END
ln -s ../rig.service root/usr/lib/systemd/system/multi-user.target.wants/
rm -rf root/etc/systemd/system/*
systemctl -q --root=root mask getty.target systemd-logind.service ldconfig.service systemd-journal-catalog-update.service \
	systemd-udevd.service systemd-udevd-control.socket systemd-udevd-kernel.socket systemd-udev-trigger.service systemd-hwdb-update.service
echo 0123456789abcdef0123456789abcdef >root/etc/machine-id
echo vm >root/etc/hostname
: >root/etc/fstab

mkdir -p root/boot/grub root/etc/default/grub.d
cp -r root/usr/lib/grub/i386-pc root/boot/grub/
chroot root grub-mkimage -O i386-pc -p '(hd0,msdos1)/boot/grub' -o /boot/grub/core.img biosdisk part_msdos ext2
disk() { # TREE IMAGE
	truncate -s 3G "$2"
	echo 'start=2048,type=83,bootable' | sfdisk -q "$2"
	mke2fs -q -t ext4 -d "$1" -E offset=1048576,lazy_itable_init=0 "$2" 3071M
	dd status=none conv=notrunc of="$2" if=root/usr/lib/grub/i386-pc/boot.img bs=440 count=1
	dd status=none conv=notrunc of="$2" if=root/boot/grub/core.img bs=512 seek=1
}

# A test's first update-grub replaces this menu.
printf 'GRUB_TIMEOUT=0\nGRUB_TERMINAL=console\nGRUB_CMDLINE_LINUX="console=ttyS0 quiet own=1"\n' >root/etc/default/grub
printf 'linux /boot/vmlinuz-%s root=/dev/vda1 ro console=ttyS0 quiet own=1\ninitrd /boot/initrd.img-%s\nboot\n' "$kernel" "$kernel" >root/boot/grub/grub.cfg
disk root grub.img

# The sysroot has os/v1 deployed and os/v2 committed. GRUB reads the syslinux.cfg that OSTree writes.
cp -al root tree
mv "tree/boot/vmlinuz-$kernel" "tree/usr/lib/modules/$kernel/vmlinuz"
mv "tree/boot/initrd.img-$kernel" "tree/usr/lib/modules/$kernel/initramfs.img"
(cd tree && rm -rf boot dev var root home vmlinuz* initrd.img* && mkdir boot dev var sysroot &&
	ln -s sysroot/ostree ostree && ln -s var/roothome root && ln -s var/home home && mv etc usr/etc)
mkdir sysroot
ostree admin init-fs --modern sysroot
ostree admin os-init --sysroot=sysroot demo
ostree config --repo=sysroot/ostree/repo set sysroot.bootloader syslinux
for version in 1 2; do
	echo $version >tree/usr/lib/demo-version
	ostree commit --repo=sysroot/ostree/repo --fsync=false -b os/v$version tree
done
mkdir -p sysroot/boot/loader.0 sysroot/boot/syslinux
ln -s loader.0 sysroot/boot/loader
: >sysroot/boot/loader/syslinux.cfg
ln -s ../loader/syslinux.cfg sysroot/boot/syslinux/syslinux.cfg
cp -r root/boot/grub sysroot/boot/
printf 'syslinux_source -s -r "(hd0,msdos1)/" /boot/loader/syslinux.cfg\nboot\n' >sysroot/boot/grub/grub.cfg
ostree admin deploy --sysroot=sysroot --os=demo --karg=root=/dev/vda1 --karg=rw --karg=console=ttyS0 --karg=quiet os/v1
chattr -i sysroot/ostree/deploy/demo/deploy/*.0 2>/dev/null || true
disk sysroot ostree.img
rm -rf root tree sysroot initrd
