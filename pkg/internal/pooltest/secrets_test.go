//go:build e2e

package pooltest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcagent/mcagent/pkg/internal/cluster"
	"github.com/mcagent/mcagent/pkg/internal/kubesecret"
	"github.com/mcagent/mcagent/test/rig"
)

const (
	firstToken  = "the first token of the pool\n"
	secondToken = "the second token of the pool\n"
	// onlyPath has a Secret that is for the host a alone.
	onlyPath, onlyToken = "/etc/issue", "the token of one host\n"
)

// withSecret is a config that has a key of the Secret "web" at a path. The file is on line 5.
func withSecret(path, key string) string {
	return "variant: mcagent\nversion: 1.0.0\nstorage:\n  files:\n  - {path: " + path + ", contents: {secret: {kubernetes: {name: web, key: " + key + "}}}}\n"
}

// secretSite is a cluster whose hosts a and b are to have a Secret at rebootPath.
type secretSite struct {
	*site
	k    *kubernetes
	a, b *host
}

func TestASecretReachesOnlyTheNodesOfItsPool(t *testing.T) {
	t.Parallel()
	k := newCluster(t)
	t.Cleanup(func() { k.Exec("", "kubectl", "delete", "secrets", "--all", "--namespace="+kubesecret.Namespace) })
	s := &secretSite{site: newSite(t, k, true), k: k}
	s.a, s.b = s.newHost("a"), s.newHost("b")
	for _, h := range []*host{s.a, s.b} {
		h.setSettings("drift: {default: repair}\n")
		k.register(h.name, map[string]string{"role": "worker", "name": h.name})
		h.start()
	}
	s.namesWhatIsMissing()
	s.arrives()
	s.plansSayWhatTheyCannotKnow()
	s.rotatesAndRollsBack()
	s.staysInItsPool()
	s.outlastsItsSecret()
}

// setSecret makes or replaces the Secret "web".
func (s *secretSite) setSecret(data map[string]string) {
	s.t.Helper()
	secrets, secret := s.k.CoreV1().Secrets(kubesecret.Namespace), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "web"}, StringData: data}
	_, err := secrets.Update(s.t.Context(), secret, metav1.UpdateOptions{})
	if apierrors.IsNotFound(err) {
		_, err = secrets.Create(s.t.Context(), secret, metav1.CreateOptions{})
	}
	rig.Must(s.t, err)
}

// annotated waits until an annotation of a node is as holds wants it.
func (s *secretSite) annotated(node, key string, holds func(string) bool) {
	s.t.Helper()
	rig.Eventually(s.t, key+" of "+node, func() error {
		n, err := s.k.CoreV1().Nodes().Get(s.t.Context(), node, metav1.GetOptions{})
		if err == nil && !holds(n.Annotations[key]) {
			err = fmt.Errorf("it has %v", n.Annotations)
		}
		return err
	})
}

func (s *secretSite) namesWhatIsMissing() {
	bind := func(subjects string) {
		s.k.Exec("", "kubectl", "patch", "rolebinding/mcagent-controller", "--namespace="+kubesecret.Namespace, "--type=merge", `--patch={"subjects": [`+subjects+`]}`)
	}
	const controller = `{"kind": "ServiceAccount", "name": "mcagent-controller", "namespace": "mcagent"}`
	bind("")
	defer bind(controller)
	s.declareFiles(rig.Files{harmlessPath: "hello"})
	s.converges(rig.Files{harmlessPath: "hello"}, s.a, s.b)
	s.declare("token", withSecret(rebootPath, "token"))
	s.shows("cannot be rendered", "may not read the Secrets in mcagent-secrets")
	bind(controller)
	s.shows("machineconfig/token:1 (spec.butane):5", "there is no Secret web in the namespace mcagent-secrets")
	s.setSecret(map[string]string{"tokne": firstToken})
	s.shows("has no key token; its keys are [tokne]")
	rig.Equal(s.t, "the files", s.a.file(rebootPath)+s.b.file(rebootPath), "")
}

func (s *secretSite) arrives() {
	s.declare("only", withSecret(onlyPath, "only")+"hosts: {matchLabels: {name: a}}\n")
	s.shows("has no key only")
	s.setSecret(map[string]string{"token": firstToken, "only": onlyToken})
	s.converges(rig.Files{rebootPath: firstToken}, s.a, s.b)
	for _, h := range []*host{s.a, s.b} {
		info, err := os.Stat(h.root + rebootPath)
		rig.Must(s.t, err)
		rig.Equal(s.t, "the mode on "+h.name, info.Mode(), 0o600)
	}
	rig.Equal(s.t, "the files of the Secret for one host", s.a.file(onlyPath)+"|"+s.b.file(onlyPath), onlyToken+"|")

	// None of these makes a render, as the number of the history's next entry shows.
	s.setSecret(map[string]string{"token": firstToken, "only": onlyToken, "unused": "text"})
	s.k.Kubectl(s.t, "label", "secret/web", "--namespace="+kubesecret.Namespace, "team=web")
	s.restart()
}

func (s *secretSite) plansSayWhatTheyCannotKnow() {
	file := filepath.Join(s.t.TempDir(), "more.yaml")
	plan := func(butane string, flags ...string) string {
		rig.Must(s.t, os.WriteFile(file, []byte(machineConfig("token", butane)), 0o600))
		r := s.command(append([]string{"plan", file}, flags...)...)
		return r.Stdout + r.Stderr
	}
	for _, flags := range [][]string{nil, {"--on-nodes"}} {
		rig.Contains(s.t, plan(withSecret(rebootPath, "token"), flags...), "Disruption: none", "a plan reads no Secret")
		rig.Contains(s.t, plan(withSecret(rebootPath, "unused"), flags...), "contents (not decrypted)", "the key unused of the Secret mcagent-secrets/web is new")
	}
	rig.Contains(s.t, plan(withSecret("relative", "token")), "more.yaml:2 (spec.butane):5")
	rig.Must(s.t, os.WriteFile(file, []byte(withSecret(rebootPath, "token")), 0o600))
	rig.Contains(s.t, s.k.Exec("", rig.Binary(s.t), "apply", "--root", s.t.TempDir(), file).Stderr, kubesecret.ErrNoCluster.Error())
}

func (s *secretSite) rotatesAndRollsBack() {
	s.completes(2)
	s.setPool("requireApproval: drain")
	s.setSecret(map[string]string{"token": secondToken, "only": onlyToken})
	render := s.awaitsApproval("", "a reboot on a, b")
	rig.Equal(s.t, "the file before the approval", s.a.file(rebootPath), firstToken)

	// With the controller away, a finishes after its reboot, though its new agent is sent no key.
	drains, release := s.a.count(drainRequest), s.a.holdAt(drainRequest)
	s.run("approve", "--pool", "worker")
	s.a.reaches(drainRequest, drains+1)
	s.stop()
	release()
	s.annotated("a", cluster.CurrentConfig, func(current string) bool { return current == render })
	rig.Equal(s.t, "the files in the middle of the rollout", s.a.file(rebootPath)+s.b.file(rebootPath), secondToken+firstToken)
	rig.Must(s.t, os.Remove(s.a.root+onlyPath))
	s.a.gets(rig.Files{onlyPath: onlyToken})
	s.start()
	s.converges(rig.Files{rebootPath: secondToken}, s.a, s.b)
	rig.Contains(s.t, fmt.Sprint(s.completes(3)[2].Edits), "secret/web/token")
	s.leavesNoTrace()

	s.setPool("")
	r := s.command("rollback", "--pool", "worker")
	rig.Contains(s.t, r.Stdout+r.Stderr, "the text that a Secret had then in "+rebootPath+";")
	for _, h := range []*host{s.a, s.b} {
		h.gets(rig.Files{rebootPath: firstToken})
	}
	s.completes(4)
	rig.Equal(s.t, "the most hosts out of service", s.mostOutOfService(), 1)
}

// leavesNoTrace searches each object of each kind but the Secret, and each file of the hosts but the declared ones.
func (s *secretSite) leavesNoTrace() {
	search := func(where string, data []byte) {
		for _, text := range []string{firstToken, secondToken, onlyToken} {
			rig.Equal(s.t, "the trace in "+where, rig.Trace(data, text), "")
		}
	}
	kinds := strings.Fields(s.k.Kubectl(s.t, "api-resources", "--verbs=list", "--output=name"))
	objects := s.k.Kubectl(s.t, "get", strings.Join(kinds, ","), "--all-namespaces", "--field-selector=metadata.name!=web", "--show-managed-fields", "--output=json")
	rig.Contains(s.t, objects, "rendered-worker-", `"kind": "Event"`, kubesecret.RootKeyRef().Name, cluster.Feedback)
	search("the cluster", []byte(objects))
	rig.Equal(s.t, "whether the search finds the Secret itself",
		rig.Trace([]byte(s.k.Kubectl(s.t, "get", "secret/web", "--namespace="+kubesecret.Namespace, "--output=json")), secondToken) != "", true)
	for _, h := range []*host{s.a, s.b} {
		rig.Must(s.t, filepath.WalkDir(h.root, func(file string, d fs.DirEntry, err error) error {
			if path := strings.TrimPrefix(file, h.root); err == nil && d.Type().IsRegular() && path != rebootPath && path != onlyPath {
				search(path+" of "+h.name, []byte(h.file(path)))
			} else if !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			return nil
		}))
	}
}

func (s *secretSite) staysInItsPool() {
	_, err := s.k.client("mcagent-agent", "a").CoreV1().Secrets(kubesecret.Namespace).Get(s.t.Context(), "web", metav1.GetOptions{})
	rig.Equal(s.t, "whether an agent is forbidden to read the Secret", apierrors.IsForbidden(err), true)

	// A node of another pool is given this pool's render by hand.
	s.addPool("other", "other", "other")
	render := s.k.Kubectl(s.t, "get", "mcp/worker", "--output=jsonpath={.spec.configuration.name}")
	s.stop()
	c := s.newHost("c")
	s.k.register("c", map[string]string{"role": "other"})
	s.start()
	s.k.Kubectl(s.t, "annotate", "node/c", cluster.DesiredConfig+"="+render)
	c.start()
	s.annotated("c", cluster.Reason, func(reason string) bool { return strings.Contains(reason, "rendered for another pool") })
	rig.Equal(s.t, "the file of a node of another pool", c.file(rebootPath), "")

	s.annotated("c", cluster.SecretKeys, func(keys string) bool { return keys != "" })
	s.k.Kubectl(s.t, "label", "node/c", "role-")
	s.annotated("c", cluster.SecretKeys, func(keys string) bool { return keys == "" })
}

func (s *secretSite) outlastsItsSecret() {
	s.k.Kubectl(s.t, "delete", "secret/web", "--namespace="+kubesecret.Namespace)
	s.shows("there is no Secret web")
	rig.Equal(s.t, "the files", s.a.file(rebootPath)+s.b.file(rebootPath), firstToken+firstToken)
}
