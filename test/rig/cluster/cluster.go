// Package cluster gives tests a real Kubernetes: etcd and the API server in a
// network of the container rig, and on request the rest of the control plane
// and nodes that run the kubelet and containerd. It needs root, and micromamba
// to install Kubernetes the first time.
package cluster

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/mcagent/mcagent/test/rig"
)

const (
	packages = "kubernetes-server=1.34.3 kubernetes-client=1.34.3 kubernetes-node=1.34.3 etcd"
	// serviceIP is where pods look for the API server. With no kube-proxy, it
	// listens there itself.
	serviceIP = "10.98.0.1"
	maxNodes  = 3
)

// Cluster lasts until the test that made it ends.
type Cluster struct {
	// Interface is an administrator's client, and Kubeconfig the path of that user's file.
	kubernetes.Interface
	Kubeconfig string
	Network    *rig.Network

	t             testing.TB
	dir, tools    string
	ca            []byte
	tokens        map[string]string
	killAPIServer func()
}

// Start starts etcd and the API server.
func Start(t testing.TB) *Cluster {
	t.Helper()
	c := &Cluster{t: t, dir: t.TempDir(), tools: tools(t), Network: rig.NewNetwork(t)}
	rig.Must(t, rig.Host("ip", "-n", c.Network.Name, "addr", "add", serviceIP+"/32", "dev", "br0"))
	c.writeCredentials()
	c.Kubeconfig = c.KubeconfigFor(c.tokens["admin"])
	var err error
	c.Interface, err = kubernetes.NewForConfig(c.Config(c.tokens["admin"]))
	rig.Must(t, err)

	c.spawn("etcd", "--data-dir="+c.path("etcd"), "--unsafe-no-fsync", "--election-timeout=200", "--heartbeat-interval=40",
		"--listen-client-urls=http://127.0.0.1:2379", "--advertise-client-urls=http://127.0.0.1:2379")
	c.StartAPIServer()
	return c
}

func tools(t testing.TB) string {
	t.Helper()
	return filepath.Join(rig.Cached(t, "kubernetes", packages, func(dir string) error {
		args := append([]string{"create", "--quiet", "--yes", "--prefix", dir, "--channel", "conda-forge"}, strings.Fields(packages)...)
		return rig.Host("micromamba", args...)
	}), "bin")
}

func (c *Cluster) path(name string) string { return filepath.Join(c.dir, name) }
func (c *Cluster) tool(name string) string { return filepath.Join(c.tools, name) }

func (c *Cluster) write(name string, data []byte) {
	c.t.Helper()
	rig.Must(c.t, os.WriteFile(c.path(name), data, 0o600))
}

func (c *Cluster) writeCredentials() {
	c.t.Helper()
	crt, key, err := cert.GenerateSelfSignedCertKey(rig.Gateway, []net.IP{net.ParseIP(serviceIP)}, nil)
	rig.Must(c.t, err)
	signer, err := keyutil.MakeEllipticPrivateKeyPEM()
	rig.Must(c.t, err)
	c.ca = crt
	c.write("tls.crt", crt)
	c.write("tls.key", key)
	c.write("sa.key", signer)

	c.tokens = map[string]string{"admin": rand.Text()}
	users := c.tokens["admin"] + ",admin,admin,system:masters\n"
	for i := range maxNodes {
		name := nodeName(i)
		c.tokens[name] = rand.Text()
		users += fmt.Sprintf("%s,system:node:%s,%[2]s,system:nodes\n", c.tokens[name], name)
	}
	c.write("tokens.csv", []byte(users))
}

// StartAPIServer starts the API server, and waits until it is ready.
func (c *Cluster) StartAPIServer() {
	c.t.Helper()
	c.killAPIServer = c.spawn("kube-apiserver", "--etcd-servers=http://127.0.0.1:2379",
		"--secure-port=443", "--advertise-address="+rig.Gateway, "--service-cluster-ip-range=10.98.0.0/24",
		"--tls-cert-file="+c.path("tls.crt"), "--tls-private-key-file="+c.path("tls.key"), "--token-auth-file="+c.path("tokens.csv"),
		"--authorization-mode=Node,RBAC", "--enable-admission-plugins=NodeRestriction", "--allow-privileged",
		"--service-account-key-file="+c.path("sa.key"), "--service-account-signing-key-file="+c.path("sa.key"),
		"--service-account-issuer=https://rig.invalid", "--kubelet-preferred-address-types=InternalIP",
		"--endpoint-reconciler-type=none", "--profiling=false")
	rig.Eventually(c.t, "the API server", func() error {
		return c.Discovery().RESTClient().Get().AbsPath("/readyz").Do(context.Background()).Error()
	})
}

// KillAPIServer kills the API server. Its data stays.
func (c *Cluster) KillAPIServer() { c.killAPIServer() }

// Config returns the settings of a client in this process that has a token.
func (c *Cluster) Config(token string) *rest.Config {
	return &rest.Config{
		Host: "https://" + rig.Gateway, BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAData: c.ca},
		Dial: c.Network.DialContext, Proxy: http.ProxyURL(nil), QPS: -1,
	}
}

// KubeconfigFor writes a kubeconfig that has a token, and returns its path.
func (c *Cluster) KubeconfigFor(token string) string {
	c.t.Helper()
	path := c.path(rand.Text() + ".conf")
	rig.Must(c.t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"rig": {Server: "https://" + rig.Gateway, CertificateAuthorityData: c.ca}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"rig": {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"rig": {Cluster: "rig", AuthInfo: "rig"}},
		CurrentContext: "rig",
	}, path))
	return path
}

// Command prepares a program to run in the cluster's network, as its administrator.
func (c *Cluster) Command(name string, args ...string) *exec.Cmd {
	cmd := c.Network.Command(name, args...)
	cmd.Env = []string{"PATH=" + c.tools + ":" + os.Getenv("PATH"), "HOME=" + c.dir, "KUBECONFIG=" + c.Kubeconfig}
	return cmd
}

// Exec runs a program as Command does, and returns how it ended.
func (c *Cluster) Exec(stdin, name string, args ...string) rig.Result {
	cmd := c.Command(name, args...)
	cmd.Stdin = strings.NewReader(stdin)
	return rig.Capture(cmd)
}

// Run runs a program that must succeed, and returns its output with the space around it trimmed.
func (c *Cluster) Run(t testing.TB, stdin, name string, args ...string) string {
	t.Helper()
	return c.Exec(stdin, name, args...).Output(t, filepath.Base(name)+" "+strings.Join(args, " "))
}

// Prints runs a program until it succeeds, and its output has each of the parts.
func (c *Cluster) Prints(t testing.TB, parts []string, name string, args ...string) {
	t.Helper()
	rig.Eventually(t, fmt.Sprintf("%s %s to print %q", filepath.Base(name), strings.Join(args, " "), parts), func() error {
		r := c.Exec("", name, args...)
		if r.Code != 0 || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(r.Stdout, part) }) {
			return fmt.Errorf("%v", r)
		}
		return nil
	})
}

// Kubectl runs kubectl, which must succeed.
func (c *Cluster) Kubectl(t testing.TB, args ...string) string {
	t.Helper()
	return c.Run(t, "", "kubectl", args...)
}

// Apply applies manifests.
func (c *Cluster) Apply(t testing.TB, manifests ...string) {
	t.Helper()
	c.Run(t, strings.Join(manifests, "\n---\n"), "kubectl", "apply", "--filename=-")
}

// Install applies the shipped kustomization, and waits until its kinds are served.
func (c *Cluster) Install() {
	c.t.Helper()
	c.Kubectl(c.t, "apply", "--kustomize", filepath.Join(rig.Repo(c.t), "templates", "kubernetes"))
	c.Prints(c.t, nil, "kubectl", "get", "mc,mcp,mcpolicy,machineconfigurations")
}

// Token returns a token of one of the shipped service accounts. With a node's
// name, it is bound to that node as a pod's is.
func (c *Cluster) Token(t testing.TB, account, node string) string {
	t.Helper()
	request := &authenticationv1.TokenRequest{}
	if node != "" {
		request.Spec.BoundObjectRef = &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Node", Name: node}
	}
	answer, err := c.CoreV1().ServiceAccounts("mcagent").CreateToken(t.Context(), account, request, metav1.CreateOptions{})
	rig.Must(t, err)
	return answer.Status.Token
}
