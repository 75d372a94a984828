package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcagent/mcagent/test/rig"
)

const containerdConfig = `version = 2
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "` + PauseImage + `"
  restrict_oom_score_adj = true
  disable_apparmor = true
  disable_hugetlb_controller = true
[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = "/usr/lib/cni"
`

const podNetwork = `{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "cni0",
  "isDefaultGateway": true, "ipam": {"type": "host-local", "subnet": %q, "dataDir": "/run/cni/networks"}}]}`

// KubeletConfig is each node's /etc/kubernetes/kubelet.yaml. Its lease is
// renewed every 2 s, not 10, and containers restart sooner.
const KubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
failSwapOn: false
failCgroupV1: false
resolvConf: ""
makeIPTablesUtilChains: false
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: "0%", imagefs.available: "0%"}
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
nodeLeaseDurationSeconds: 8
nodeStatusUpdateFrequency: 2s
nodeStatusReportFrequency: 5m
featureGates: {KubeletCrashLoopBackOffMax: true}
crashLoopBackOff: {maxContainerRestartPeriod: 1s}
`

// prepareNode makes a container fit for the kubelet. The three sysctls that the
// kubelet insists on are covered with files: setting them would change the host.
const prepareNode = `#!/bin/sh -e
for c in cpu cpuacct cpuset memory devices freezer blkio pids; do
	! mountpoint -q /sys/fs/cgroup/$c || mount -o remount,bind,rw /sys/fs/cgroup/$c
done
mount --make-rshared /
if [ ! -w /proc/sys/net/ipv4/ip_forward ]; then
	mkdir -p /run/proc
	mount -t proc proc /run/proc
	mount --bind /run/proc/sys/net /proc/sys/net
	umount /run/proc
fi
cover() {
	mountpoint -q /proc/sys/$1 || { echo $2 >/run/sysctl-${1#*/}; mount --bind /run/sysctl-${1#*/} /proc/sys/$1; }
}
cover kernel/panic 10
cover kernel/panic_on_oops 1
cover vm/overcommit_memory 1
[ -e /dev/kmsg ] || ln -s null /dev/kmsg
if [ ! -e /var/lib/containerd/imported ]; then
	for archive in /opt/images/*.tar; do ctr -n k8s.io images import $archive; done
	touch /var/lib/containerd/imported
fi
`

const kubeletUnit = `[Unit]
After=containerd.service
Wants=containerd.service
[Service]
ExecStartPre=/usr/local/bin/prepare-node
ExecStart=/opt/kubernetes/kubelet --config=/etc/kubernetes/kubelet.yaml --kubeconfig=/etc/kubernetes/kubelet.conf --node-ip=%s
Restart=always
RestartSec=1
[Install]
WantedBy=multi-user.target
`

func nodeName(i int) string { return fmt.Sprintf("n%d", i+1) }

// StartNodes starts the controller manager, the scheduler and the nodes n1, n2
// and so on, with the images that [BuildImages] gave. It calls prepare before each
// first boots, and waits until all are ready.
func (c *Cluster) StartNodes(count int, images string, prepare func(*rig.Machine)) []*rig.Machine {
	c.t.Helper()
	common := []string{"--kubeconfig=" + c.Kubeconfig, "--leader-elect=false", "--secure-port=0"}
	c.spawn("kube-scheduler", common...)
	c.spawn("kube-controller-manager", slices.Concat(common, []string{
		"--root-ca-file=" + c.path("tls.crt"), "--service-account-private-key-file=" + c.path("sa.key"),
		"--flex-volume-plugin-dir=" + c.path("flex"),
		"--controllers=daemonset,deployment,job,replicaset,disruption,nodelifecycle,serviceaccount,root-ca-cert-publisher,garbagecollector",
	})...)
	var machines []*rig.Machine
	for i := range count {
		machines = append(machines, c.startNode(i, images, prepare))
	}
	for _, m := range machines {
		rig.Eventually(c.t, m.Name+" to be ready", func() error {
			n, err := c.CoreV1().Nodes().Get(context.Background(), m.Name, metav1.GetOptions{})
			if err == nil && !slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
				return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
			}) {
				err = errors.New("it is not")
			}
			return err
		})
	}
	return machines
}

func (c *Cluster) startNode(i int, images string, prepare func(*rig.Machine)) *rig.Machine {
	c.t.Helper()
	m := rig.New(c.t, rig.Options{
		Hostname: nodeName(i), Network: c.Network, NoBinary: true,
		Volumes:       []string{"/var/lib/containerd", "/var/lib/kubelet"},
		ReadOnlyBinds: map[string]string{"/opt/kubernetes": c.tools, "/opt/images": images},
		Flags:         []string{"--capability=all", "--system-call-filter=@keyring", "--system-call-filter=bpf"},
	})
	kubeconfig, err := os.ReadFile(c.KubeconfigFor(c.tokens[m.Name]))
	rig.Must(c.t, err)
	pods := fmt.Sprintf("10.97.%d.0/24", i+1)
	m.WriteFile("/etc/containerd/config.toml", containerdConfig, 0o644)
	m.WriteFile("/etc/cni/net.d/10-pods.conflist", fmt.Sprintf(podNetwork, pods), 0o644)
	m.WriteFile("/etc/kubernetes/kubelet.conf", string(kubeconfig), 0o600)
	m.WriteFile("/etc/kubernetes/kubelet.yaml", KubeletConfig, 0o644)
	m.WriteFile("/usr/local/bin/prepare-node", prepareNode, 0o755)
	m.WriteFile("/etc/systemd/system/kubelet.service", fmt.Sprintf(kubeletUnit, m.IP), 0o644)
	prepare(m)
	m.Boot()
	// The routes belong to the network namespaces, and so outlive a reboot.
	m.Run("ip", "route", "add", serviceIP, "via", rig.Gateway)
	rig.Must(c.t, rig.Host("ip", "-n", c.Network.Name, "route", "add", pods, "via", m.IP))
	m.Run("systemctl", "enable", "--now", "--no-block", "containerd.service", "kubelet.service")
	return m
}
