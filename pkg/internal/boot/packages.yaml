# The packages that each extension and each kernel type stands for, on rpm-ostree hosts.
extensions:
  ipsec: [NetworkManager-libreswan, libreswan, openvswitch3.5-ipsec]
  kerberos: [krb5-workstation, libkadm5]
  kernel-devel: [kernel-devel, kernel-headers]
  sandboxed-containers: [kata-containers]
  sysstat: [sysstat]
  two-node-ha: [pacemaker, pcs, fence-agents-all]
  usbguard: [usbguard]
kernels:
  default: [kernel, kernel-core, kernel-modules, kernel-modules-core, kernel-modules-extra]
  realtime: [kernel-rt-core, kernel-rt-modules, kernel-rt-modules-extra]
  64k-pages: [kernel-64k-core, kernel-64k-modules, kernel-64k-modules-core, kernel-64k-modules-extra]
