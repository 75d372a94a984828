ignition: {version: 3.2.0}
storage:
  disks: [{device: /dev/vdb, wipeTable: false, partitions: [{label: a, number: 0, sizeMiB: 10}, {number: 2, label: b}]}]
  raid: [{name: r, level: raid1, devices: [/dev/vdc, /dev/vdd], options: [-v]}]
  filesystems: [{device: /dev/md/r, format: ext4, options: [-F], mountOptions: [ro]}]
  luks: [{name: l, device: /dev/vde, keyFile: {source: "data:,key"}, clevis: {tang: [{url: "http://a.example", thumbprint: a}]}}]
---
ignition: {version: 3.5.0}
storage:
  disks: [{device: /dev/vdf}, {device: /dev/vdb, partitions: [{label: c}, {number: 2, resize: true}, {label: a, sizeMiB: 0}]}]
  raid: [{name: r, level: raid5, devices: [/dev/vdg, /dev/vdc], options: [-v]}]
  filesystems: [{device: /dev/md/r, format: xfs, options: [-F], mountOptions: [ro, noatime]}]
  luks: [{name: l, device: /dev/vde, openOptions: [-a], keyFile: {source: "data:,other"}, clevis: {tpm2: true, tang: [{url: "http://a.example", thumbprint: b}]}}]
