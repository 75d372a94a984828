package executor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"filippo.io/age"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/display"
	"github.com/mcagent/mcagent/pkg/internal/executor/planning"
	"github.com/mcagent/mcagent/pkg/internal/kubesecret"
	"github.com/mcagent/mcagent/pkg/internal/secret"
	"github.com/mcagent/mcagent/pkg/internal/store"
	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/pkg/policy"
	"github.com/mcagent/mcagent/test/rig"
)

const (
	firstText  = "password one of the web\n"
	secondText = "password two of the web\n"
	editedText = "password that was typed in\n"
	webKey     = "/etc/web/key"
)

// newKey gives the machine another key, and returns the public one.
func (m *machine) newKey() *age.X25519Recipient {
	identity, _ := age.GenerateX25519Identity()
	m.write(secret.AgeKeyFile, identity.String())
	return identity.Recipient()
}

// withSecrets encrypts some of a target's files. Their mode lets anyone read them, which must open nothing else.
func withSecrets(t planning.Target, to age.Recipient, paths ...string) planning.Target {
	blobs, _ := t.Config.Blobs.(config.MemBlobs)
	for i, e := range t.Config.Entries {
		if slices.Contains(paths, e.Path) {
			var ciphertext bytes.Buffer
			w, _ := age.Encrypt(&ciphertext, to)
			_, _ = w.Write(blobs[e.Content.Digest])
			_ = w.Close()
			delete(blobs, e.Content.Digest)
			e.Secret, e.Mode, e.Content = config.AgeSecret, new(uint32(0o644)), new(blobs.Add(ciphertext.Bytes()))
			t.Config.Entries[i] = e
		}
	}
	return t
}

func wantNoTrace(t *testing.T, where string, data []byte) {
	t.Helper()
	for _, text := range []string{firstText, secondText, editedText} {
		if form := rig.Trace(data, text); form != "" {
			t.Fatalf("%s has %q: %s", where, text, form)
		}
	}
}

// wantSecretsOnlyIn searches each file below dir, but for the named ones.
func (m *machine) wantSecretsOnlyIn(dir string, paths ...string) {
	m.t.Helper()
	rig.Must(m.t, filepath.WalkDir(m.root+dir, func(p string, d fs.DirEntry, err error) error {
		name := strings.TrimPrefix(p, m.root)
		if err == nil && d.Type().IsRegular() && !slices.Contains(paths, name) {
			wantNoTrace(m.t, name, []byte(strings.Trim(m.read(name), "\x00")))
		}
		return err
	}))
}

// applyShown searches the fullest text of a plan and its saved form, and then applies that.
func (m *machine) applyShown(t planning.Target) (shown string) {
	m.t.Helper()
	m.with(true, func(e *Engine) {
		p, err := e.Planner().Plan(m.t.Context(), t)
		rig.Must(m.t, err)
		var text, saved bytes.Buffer
		view := &display.Plan{Plan: p.Plan, Detail: display.Full}
		rig.Must(m.t, errors.Join(view.WriteText(&text, display.PainterFor(&text)), p.Save(&saved)))
		shown = text.String()
		wantNoTrace(m.t, "the plan", append(store.Encode(p.Plan), shown...))
		if t.Config.HasSecrets() {
			wantNoTrace(m.t, "the saved plan", saved.Bytes())
			rig.Equal(m.t, "a fingerprint in clear", bytes.Contains(saved.Bytes(), []byte(p.Fingerprint())), false)
		}
		file := filepath.Join(m.t.TempDir(), "plan")
		rig.Must(m.t, os.WriteFile(file, saved.Bytes(), 0o600))
		p, pack, err := e.Planner().OpenPlan(m.t.Context(), file, false)
		rig.Must(m.t, err)
		defer pack.Close()
		_, err = e.Apply(m.t.Context(), p, Options{})
		rig.Must(m.t, err)
	})
	return shown
}

func (m *machine) applyStored(get func(planning.Planner) (planning.Target, error)) {
	m.t.Helper()
	m.with(true, func(e *Engine) {
		t, err := get(e.Planner())
		rig.Must(m.t, err)
		_, err = e.Run(m.t.Context(), t, Options{})
		rig.Must(m.t, err)
	})
}

func repairAll(pl planning.Planner) (planning.Target, error) {
	return pl.RepairTarget(func(policy.Change) bool { return true })
}

func (m *machine) unsealedCopies(path string) (texts []string) {
	m.t.Helper()
	copies, _ := filepath.Glob(m.root + store.Dir + "/overwritten/*" + path + secret.Suffix)
	for _, file := range copies {
		text, err := store.New(m.root + store.Dir).Key.Unseal([]byte(m.read(strings.TrimPrefix(file, m.root))))
		rig.Must(m.t, err)
		texts = append(texts, string(text))
	}
	return texts
}

func TestASecretIsInClearOnlyInItsFileAndOutlastsItsKey(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	key := m.newKey()
	declare := func(text string) planning.Target { return withSecrets(target(files{webConf: text}), key, webConf) }
	holds := func(text string) {
		t.Helper()
		m.wantFile(webConf, text)
		rig.Equal(t, "what is served", m.serving, text)
		m.wantSecretsOnlyIn("/", webConf)
	}
	rig.Contains(t, m.applyShown(declare(firstText)), "contents hidden: secret")
	holds(firstText)

	m.step = func(what string) error {
		if strings.Contains(what, "web") {
			t.Errorf("the same text, encrypted again, led to: %s", what)
		}
		return nil
	}
	m.apply(declare(firstText))
	m.step = nil

	rotated := declare(secondText)
	m.applyShown(rotated)
	holds(secondText)

	rig.Must(t, os.Remove(m.root+secret.AgeKeyFile))
	m.write(webConf, editedText)
	m.applyShown(rotated)
	holds(secondText)
	equal(t, "the copies", m.unsealedCopies(webConf), []string{editedText})

	rig.Must(t, os.Remove(m.root+webConf))
	m.applyStored(repairAll)
	holds(secondText)

	m.applyStored(func(pl planning.Planner) (planning.Target, error) { return pl.RollbackTarget("") })
	holds(firstText)

	m.applyShown(target(files{webConf: "plain"}))
	holds("plain")

	m.with(true, func(e *Engine) {
		_, err := e.Release(t.Context())
		rig.Must(t, err)
	})
	m.wantSecretsOnlyIn("/")
}

func TestAFileThatBecomesASecretLeavesNoCopyInClear(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	key := m.newKey()
	m.write(webKey, secondText)
	m.apply(target(files{webConf: firstText}))
	m.write(webConf, editedText)
	m.applyStored(repairAll)

	m.applyShown(withSecrets(target(files{webConf: firstText, webKey: secondText}), key, webConf, webKey))
	m.wantSecretsOnlyIn("/", webConf, webKey)
	equal(t, "the copies", m.unsealedCopies(webConf), []string{editedText})

	m.applyShown(target(files{}))
	m.wantFile(webKey, secondText)
	m.wantSecretsOnlyIn("/", webKey)
	m.applyStored(func(pl planning.Planner) (planning.Target, error) { return pl.RollbackTarget("1") })
	m.wantFile(webConf, firstText)
}

func TestHardLinksToASecretAreSecretToo(t *testing.T) {
	t.Parallel()
	const declared, byHand = "/etc/web/link", "/etc/web/other"
	m := newMachine(t)
	key := m.newKey()
	linked := func(text string) planning.Target {
		t := withSecrets(target(files{webKey: text}), key, webKey)
		t.Config.Entries = append(t.Config.Entries, config.Entry{Path: declared, Type: config.Hardlink, Target: webKey})
		return t
	}
	m.applyShown(linked(firstText))
	m.applyShown(linked(secondText))
	m.wantFile(declared, secondText)
	m.wantSecretsOnlyIn("/", webKey, declared)

	rig.Must(t, os.Link(m.root+webKey, m.root+byHand))
	m.write(webKey, editedText)
	m.applyShown(target(files{declared: "plain", byHand: "plain"}))
	m.wantSecretsOnlyIn("/")
}

func TestACopyOfASecretThatIsDeletedAndBroughtBackIsNotShown(t *testing.T) {
	t.Parallel()
	const stray = "/etc/web/stray"
	m := newMachine(t)
	key := m.newKey()
	m.apply(withSecrets(target(files{webKey: firstText}), key, webKey))
	m.write(stray, firstText)
	next := withSecrets(target(files{webKey: firstText}), key, webKey)
	next.Config.Entries = append(next.Config.Entries, config.Entry{Path: stray, Type: config.Deleted})
	m.applyShown(next)
	m.wantSecretsOnlyIn("/", webKey)

	m.with(false, func(e *Engine) {
		back, err := e.Planner().RollbackTarget("")
		rig.Must(t, err)
		p, err := e.Planner().Plan(t.Context(), back)
		rig.Must(t, err)
		rig.Equal(t, "it comes back as a secret", p.Plan.Work.PathOp(stray).Secret, true)
	})
}

func TestAHostThatCannotDecryptChangesNothing(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	stranger, own := m.newKey(), m.newKey()
	m.apply(target(files{webConf: "old"}))
	before := m.tree()
	err := m.expect(Refused, withSecrets(target(files{webConf: "new", webKey: firstText}), stranger, webKey), Options{})
	wantError(t, err, webKey, secret.AgeKeyFile, own.String())
	equal(t, "the tree", m.tree(), before)
}

func TestAStateWhoseKeyIsLostSaysSo(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.apply(withSecrets(target(files{webKey: firstText}), m.newKey(), webKey))
	rig.Must(t, os.Remove(m.root+store.Dir+".key"))
	_, err := m.run(target(files{}), Options{})
	wantError(t, err, store.Dir+".key, is missing", "restore that key")
	m.wantFile(webKey, firstText)
}

// The update also replaces the host's key, which is then lost with the process.
func TestAnUpdateOfASecretSurvivesAKillAtEachStepWithNoKey(t *testing.T) {
	t.Parallel()
	for _, conf := range []string{"new", "broken"} {
		for n, at := 0, "begin"; at != ""; n++ {
			m := newMachine(t)
			key := m.newKey()
			m.apply(withSecrets(target(files{webConf: "old", webKey: firstText}), key, webKey))
			next := withSecrets(target(files{webConf: conf, webKey: secondText, secret.AgeKeyFile: "another"}), key, webKey)
			at = m.interrupt(n, kill, func() { _, _ = m.run(next, Options{}) })
			t.Run(fmt.Sprint(conf, " ", n, " ", at), func(t *testing.T) {
				m.t = t
				m.wantSecretsOnlyIn("/var")
				rig.Must(t, os.Remove(m.root+secret.AgeKeyFile))
				story{}.recover(m)
				m.wantFile(webKey, map[string]string{"old": firstText, "new": secondText}[m.read(webConf)])
				m.wantSecretsOnlyIn("/", webKey)
			})
		}
	}
}

func TestAPlanWithNoHostSaysWhatItCannotKnowOfASecret(t *testing.T) {
	t.Parallel()
	identity, _ := age.GenerateX25519Identity()
	declare := func() planning.Target {
		return withSecrets(target(files{webConf: firstText}), identity.Recipient(), webConf)
	}
	from := declare()
	facts, err := plan.Imagine(from.Config)
	rig.Must(t, err)
	p, err := plan.New(plan.Input{From: from.Config, To: from.Config, Policy: from.Policy, Facts: facts})
	rig.Must(t, err)
	rig.Equal(t, "changes with the same ciphertext", len(p.Changes), 0)
	p, err = plan.New(plan.Input{From: from.Config, To: declare().Config, Policy: from.Policy, Facts: facts})
	rig.Must(t, err)
	equal(t, "the details", p.Changes[0].Details, []string{"contents (not decrypted)"})
	rig.Contains(t, strings.Join(p.Assumptions, "\n"), "the secret "+webConf)
}

// withKubernetesSecret makes the file webKey of a target a Secret, as a cluster's render and agent give it.
func withKubernetesSecret(t planning.Target) planning.Target {
	root := make(kubesecret.RootKey, kubesecret.RootKeySize)
	blobs, _ := t.Config.Blobs.(config.MemBlobs)
	e := &t.Config.Entries[slices.IndexFunc(t.Config.Entries, func(e config.Entry) bool { return e.Path == webKey })]
	source := root.Encrypt("worker", kubesecret.Ref{Name: "web", Key: "key"}, blobs[e.Content.Digest])
	delete(blobs, e.Content.Digest)
	e.Secret, e.Content = config.KubernetesSecret, new(blobs.Add(source.Encode()))
	t.DecryptSecret = func(_ context.Context, s kubesecret.Source) ([]byte, error) {
		return s.Decrypt(root.Key("worker", s.Version))
	}
	return t
}

func TestAKubernetesSecretIsRepairedAndRolledBackWithNoCluster(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.apply(withKubernetesSecret(target(files{webConf: "old", webKey: firstText})))
	rotated := withKubernetesSecret(target(files{webConf: "old", webKey: secondText}))
	m.apply(rotated)

	rotated.DecryptSecret = func(context.Context, kubesecret.Source) ([]byte, error) {
		t.Error("the cluster was asked for a text that the host has")
		return nil, errors.New("the cluster is away")
	}
	m.apply(rotated)
	rig.Must(t, os.Remove(m.root+webKey))
	m.applyStored(repairAll)
	m.wantFile(webKey, secondText)
	m.applyStored(func(pl planning.Planner) (planning.Target, error) { return pl.RollbackTarget("") })
	m.wantFile(webKey, firstText)

	_, err := m.run(withKubernetesSecret(target(files{webConf: "broken", webKey: editedText})), Options{})
	rig.Equal(t, "whether a broken update failed", err != nil, true)
	m.wantFile(webKey, firstText)
	m.wantSecretsOnlyIn("/", webKey)
}
