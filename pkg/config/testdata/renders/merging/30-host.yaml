kind: MachineConfig
metadata: {name: 30-host}
spec:
  kernelArguments: [quiet]
  extensions: [kerberos, usbguard]
  kernelType: default
  fips: false
  osImageURL: registry.example/os:1
  config:
    ignition: {version: 3.6.0}
    storage:
      files: [{path: /etc/returns, contents: {source: "data:,b"}}, {path: /etc/z, mode: 04755}]
      directories: [{path: /etc/d, mode: 01777}, {path: /etc/e, mode: 01204}]
    systemd: {units: [{name: a.service, enabled: false, dropins: [{name: 1.conf}, {name: 4.conf, contents: ""}]}]}
    passwd: {users: [{name: core, groups: [ops, wheel], gecos: ""}], groups: [{name: ops, system: true}]}
