# The node disruption policy that an OpenShift cluster has by default. All else reboots.
apiVersion: mcagent.io/v1
kind: Policy
metadata:
  name: openshift
spec:
  rules:
  # The kubelet reads the pull secret anew, and nmstate's files are for the next boot.
  - name: no-action
    paths: [/var/lib/kubelet/config.json, /etc/nmstate/openshift]
    actions: [none]

  # Accounts and keys are read at each login.
  - name: sshkey
    kinds: [sshKeys, user]
    actions: [none]

  # This section only says how the config is fetched.
  - name: ignition
    kinds: [ignition]
    actions: [none]

  # CRI-O reads its signature policy again on a reload.
  - name: signatures
    paths:
    - /etc/machine-config-daemon/no-reboot/containers-gpg.pub
    - /etc/containers/policy.json
    - /etc/containers/registries.d
    - /etc/crio/policies
    actions: [reload: crio.service]

  # A reload is enough. Pods leave first if an image name may now mean another image.
  - name: registries
    paths: [/etc/containers/registries.conf]
    actions: [derive: registries, reload: crio.service]

  # The bundle is rebuilt, and CRI-O reads it only when it starts.
  - name: user-ca-bundle
    paths: [/etc/pki/ca-trust/source/anchors/openshift-config-user-ca-bundle.crt]
    actions: [restart: coreos-update-ca-trust.service, restart: crio.service]

  # The bundle is rebuilt.
  - name: iri-root-ca
    paths: [/etc/pki/ca-trust/source/anchors/iri-root-ca.crt]
    actions: [restart: coreos-update-ca-trust.service]

  # The kubelet reads these when it starts.
  - name: credential-providers
    paths: [/etc/kubernetes/credential-providers]
    actions: [restart: kubelet.service]

  # This drop-in only gives the kubelet flags.
  - name: credential-provider-flags
    paths: [/etc/systemd/system/kubelet.service.d/40-kubelet-crio-image-credential-provider.conf]
    actions: [daemon-reload, restart: kubelet.service]

  # The registry reads these when it starts.
  - name: iri-registry
    paths: [/etc/iri-registry, /usr/local/bin/load-registry-image.sh]
    actions: [restart: iri-registry.service]

  # Nothing else on the node depends on this unit.
  - name: iri-registry-unit
    units: [iri-registry.service]
    actions: [daemon-reload, restart: iri-registry.service]
