apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata: {name: 10-base, labels: {machineconfiguration.openshift.io/role: worker}}
spec:
  kernelArguments: [quiet, 'a="b c" d']
  extensions: [usbguard, sysstat]
  kernelType: realtime
  fips: true
  config:
    ignition: {version: 3.4.0, timeouts: {httpTotal: 30}, proxy: {noProxy: [b.example]}}
    kernelArguments: {shouldExist: [one, two], shouldNotExist: [three]}
    storage:
      files:
        - {path: /etc/z, mode: 0600, user: {id: 7}, contents: {source: "data:;base64,H4sIAAAAAAAAA0sEAEO+t+gBAAAA", compression: gzip}}
        - {path: /etc//untidy/./a, contents: {source: "DATA:text/plain;BASE64,Y Q", compression: ""}}
        - {path: /etc/becomes-a-link, contents: {source: "data:,a"}}
        - {path: /etc/returns, mode: 384, contents: {source: "data:,a"}}
        - {path: /etc/appended, append: [{source: "data:,a%0A"}]}
        - {path: /etc/empty, overwrite: false, contents: {source: ""}}
      directories: [{path: /etc/d/, mode: 448, group: {name: wheel}}]
    systemd:
      units:
        - name: a.service
          enabled: true
          contents: "[Service]\nExecStart=/bin/a\n[Install]\nWantedBy=multi-user.target\n"
          dropins: [{name: 1.conf, contents: "[Service]\nNice=1\n"}, {name: 2.conf, contents: "[Service]\nNice=2\n"}]
        - {name: b.service, mask: true}
    passwd:
      users: [{name: core, sshAuthorizedKeys: [key-b, "", key-a, key-b], groups: [wheel], gecos: Core}]
      groups: [{name: ops, gid: 900}]
