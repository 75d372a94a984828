package importer

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mcagent/mcagent/pkg/internal/host"
	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/pkg/policy"
)

// tree is a scratch root.
type tree struct {
	t   *testing.T
	dir string
}

func newTree(t *testing.T) tree {
	t.Helper()
	root := tree{t, t.TempDir()}
	root.file("/etc/machine-id", "0123\n", 0o644)
	return root
}

func (r tree) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// place gives the path on this machine, with its parents made.
func (r tree) place(name string) string {
	defer unix.Umask(unix.Umask(0o022))
	r.must(os.MkdirAll(filepath.Dir(r.dir+name), 0o755))
	return r.dir + name
}

func (r tree) file(name, contents string, mode uint32) {
	r.must(os.WriteFile(r.place(name), []byte(contents), 0o600))
	r.must(unix.Chmod(r.dir+name, mode))
}

func (r tree) link(name, target string) { r.must(os.Symlink(target, r.place(name))) }

func (r tree) host() *host.Host {
	h, err := host.Open(r.dir)
	r.must(err)
	r.t.Cleanup(func() { _ = h.Close() })
	return h
}

// plan plans an imported config on the tree.
func (r tree) plan(butane []byte) *plan.Delta {
	r.t.Helper()
	c, err := resolve(r.t.Context(), butane)
	r.must(err)
	h := r.host()
	delta, err := plan.Diff(plan.Input{To: c, Facts: plan.Facts{Tree: h.Tree(), First: true, IgnoreOwners: !h.Privileged()}})
	r.must(err)
	return delta
}

// imported imports some names, and requires that the config changes nothing.
func (r tree) imported(opts Options, names ...string) *Result {
	r.t.Helper()
	result, err := Import(r.t.Context(), r.host(), names, opts)
	r.must(err)
	delta := r.plan(result.Butane)
	if changes := slices.DeleteFunc(delta.Changes, policy.Change.Inert); len(changes) > 0 || !delta.Work.Empty() {
		r.t.Fatalf("the config would change %+v:\n%s", changes, result.Butane)
	}
	return result
}

// describe lists all below a directory, with modes and contents.
func (r tree) describe(top string) (lines []string) {
	r.must(filepath.WalkDir(r.dir+top, func(file string, _ fs.DirEntry, err error) error {
		var st unix.Stat_t
		r.must(err)
		r.must(unix.Lstat(file, &st))
		body, err := os.Readlink(file)
		if err != nil && st.Mode&unix.S_IFMT == unix.S_IFREG {
			data, _ := os.ReadFile(file)
			body = fmt.Sprint(st.Nlink, " ", string(data))
		}
		lines = append(lines, fmt.Sprintf("%q %o %d:%d %q", file[len(r.dir):], st.Mode, st.Uid, st.Gid, body))
		return nil
	}))
	return lines
}

var pieces = []string{
	"word", "\n", "\n", "\r\n", "\t", " ", "  ", "{{ .name }}", "${HOME}", "{% x %}", "# c", ": ", "- ", "'", `"`, `\`, "|", "---", "...",
	"true", "no", "0644", "1e3", "~", "null", "é", "😀", "\ufeff", "\u0085", "\u2028", "\x1b", "%41", "&a", "*a", "!!str", "<<", "[", "\x00", "\xff",
}

func randomText(rng *rand.Rand, from []string, most int) string {
	var b strings.Builder
	for range rng.IntN(most + 1) {
		b.WriteString(from[rng.IntN(len(from))])
	}
	return b.String()
}

func TestARandomTreeIsUnchangedByItsImportAndCanBeBuiltFromIt(t *testing.T) {
	inNames := pieces[:len(pieces)-2]
	for seed := range uint64(40) {
		rng, root := rand.New(rand.NewPCG(seed, 14)), newTree(t)
		dirs, files := []string{"/srv/top"}, []string{}
		root.place("/srv/top/x")
		for i := range 25 {
			name := fmt.Sprintf("%s/%d%s", dirs[rng.IntN(len(dirs))], i, randomText(rng, inNames, 2))
			switch kind := rng.IntN(8); {
			case kind == 0:
				root.must(os.Mkdir(root.dir+name, 0o700))
				root.must(unix.Chmod(root.dir+name, []uint32{0o755, 0o700, 0o1777, 0o750}[rng.IntN(4)]))
				dirs = append(dirs, name)
			case kind == 1:
				root.link(name, []string{"/etc", "../x", "no", "12"}[rng.IntN(4)]+randomText(rng, inNames, 1))
			case kind == 2 && len(files) > 0:
				root.must(os.Link(root.dir+files[rng.IntN(len(files))], root.dir+name))
				continue
			default:
				root.file(name, randomText(rng, pieces, 8), []uint32{0o644, 0o600, 0o755, 0o400, 0o4755, 0o640}[rng.IntN(6)])
				files = append(files, name)
			}
			if os.Geteuid() == 0 && rng.IntN(4) == 0 {
				root.must(os.Lchown(root.dir+name, 0, 1234))
			}
		}
		root.imported(Options{}, "/srv/top")
		whole, other := root.imported(Options{Private: true}, "/srv/top"), newTree(t)
		delta := other.plan(whole.Butane)
		root.must(other.host().Write(delta.Work, delta.Blobs))
		if got, want := other.describe("/srv/top"), root.describe("/srv/top"); !slices.Equal(got, want) || len(whole.Warnings) > 0 {
			t.Fatalf("seed %d: warnings %q, got\n%s\nwant\n%s\nfrom\n%s", seed, whole.Warnings, strings.Join(got, "\n"), strings.Join(want, "\n"), whole.Butane)
		}
	}
}

const (
	publicKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIGb8hUGVZtRzTN8w3zZb0rXl3y3m3mU5pQ0bq3b0Xk1x alice@laptop"
	hash      = "$6$saltsalt$AbCdEfGhIjKlMnOpQrStUvWxYz0123456789"
)

func TestPrivateMatterIsPrintedOnlyOnRequest(t *testing.T) {
	der, err := x509.MarshalPKCS8PrivateKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	root := newTree(t)
	root.must(err)
	pem := "-----BEGIN PRIVATE KEY-----\nabc\n"
	private := map[string]string{
		"pem": pem, "der": string(der), "htpasswd": "alice:" + hash, "age": "AGE-SECRET-KEY-1ABC", "ldap": "rootpw {SSHA}abcdefghijklmnopqrstuvwx",
		"wireguard": "PrivateKey = " + strings.Repeat("A", 43) + "=", "yescrypt": "$y$j9T$abcdefgh$abcdefghijklmnopqrstuvwxyz",
	}
	for _, kind := range []string{"", "RSA ", "EC ", "OPENSSH "} {
		private["kubeconfig"+strings.TrimSpace(kind)] = "key: " + base64.StdEncoding.EncodeToString([]byte("-----BEGIN "+kind+"PRIVATE KEY-----\nabc"))
	}
	for name, contents := range private {
		root.file("/srv/"+name, contents, 0o644)
	}
	root.file("/srv/token", "hunter2", 0o640)
	root.file("/srv/closed/token", "hunter2", 0o644)
	root.must(os.Chmod(root.dir+"/srv/closed", 0o750))
	root.file("/srv/declared", "hunter3", 0o644)
	root.file("/srv/script", "echo $1$2 $5\n", 0o644)
	opts := Options{Ledger: plan.Ledger{Paths: map[string]plan.Claim{"/srv/declared": {Secret: true, Shared: true}}}}

	result := root.imported(opts, "/srv")
	if n := strings.Count(string(result.Butane), "contents:"); n != 1 || len(result.Warnings) != len(private)+3 {
		t.Errorf("want only the script's contents, and a warning for each other file; got %q and\n%s", result.Warnings, result.Butane)
	}
	opts.Private = true
	result = root.imported(opts, "/srv")
	if n := strings.Count(string(result.Butane), "contents:"); n != len(private)+3 || strings.Contains(string(result.Butane), "hunter3") {
		t.Errorf("want all but the declared secret, got\n%s", result.Butane)
	}
}

func TestUnitsAndUsersReadAsSomeoneWouldWriteThem(t *testing.T) {
	root := newTree(t)
	const service = "[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target\n"
	for _, name := range []string{"vendor", "off", "masked"} {
		root.file("/usr/lib/systemd/system/"+name+".service", service, 0o644)
	}
	root.link("/etc/systemd/system/multi-user.target.wants/vendor.service", "/usr/lib/systemd/system/vendor.service")
	root.file("/etc/systemd/system/vendor.service.d/nice.conf", "[Service]\nNice=5\n", 0o644)
	root.file("/etc/systemd/system/vendor.service.d/token.conf", "[Service]\nEnvironment=TOKEN=hunter2\n", 0o600)
	root.link("/etc/systemd/system/masked.service", "/dev/null")
	root.file("/etc/systemd/system/own.service", service, 0o644)
	root.file("/etc/passwd", "root:x:0:0::/root:/bin/sh\nalice:x:1001:1001:Alice A:/home/alice:/bin/sh\n", 0o644)
	root.file("/etc/group", "root:x:0:\nsudo:x:27:alice\nalice:x:1001:\n", 0o644)
	root.file("/etc/shadow", "root:*:::::::\nalice:"+hash+":::::::\n", 0o600)
	root.file("/home/alice/.ssh/authorized_keys", "# mine\n"+publicKey+"\n", 0o600)

	names := []string{"unit:vendor.service", "unit:off.service", "unit:masked.service", "unit:own.service", "user:alice", "/etc/systemd/system/own.service"}
	result := root.imported(Options{}, names...)
	want := `variant: mcagent
version: 1.0.0
passwd:
  groups:
    - name: alice
      gid: 1001
  users:
    - name: alice
      uid: 1001
      primary_group: alice
      groups: [sudo]
      gecos: Alice A
      home_dir: /home/alice
      shell: /bin/sh
      ssh_authorized_keys:
        - ` + publicKey + `
storage:
  files:
    - path: /etc/systemd/system/vendor.service.d/token.conf # The contents are left out, so a host that lacks this file gets an empty one.
      mode: 0600
systemd:
  units:
    - name: masked.service
      mask: true
    - name: off.service
      enabled: false
    - name: own.service
      enabled: false
      contents: |
        [Service]
        ExecStart=/bin/true
        [Install]
        WantedBy=multi-user.target
    - name: vendor.service
      enabled: true
      dropins:
        - name: nice.conf
          contents: |
            [Service]
            Nice=5
`
	if string(result.Butane) != want || len(result.Warnings) != 2 {
		t.Errorf("got warnings %q and\n%s\nwant two, and\n%s", result.Warnings, result.Butane, want)
	}
	if result = root.imported(Options{Private: true}, names...); !strings.Contains(string(result.Butane), hash) {
		t.Errorf("want the hash on request, got\n%s", result.Butane)
	}
	root.file("/etc/ssh/sshd_config", "AuthorizedKeysFile /etc/ssh/keys/%u\n", 0o644)
	if result = root.imported(Options{}, "user:alice"); strings.Contains(string(result.Butane), publicKey) {
		t.Errorf("want no key that sshd does not read, got\n%s", result.Butane)
	}
}

func TestWhatCannotBeImportedIsNamed(t *testing.T) {
	root := newTree(t)
	root.file("/var/lib/mcagent/state.json", "{}", 0o644)
	root.must(unix.Mkfifo(root.place("/var/pipe"), 0o644))
	for name, want := range map[string]string{
		"/": "root directory", "/none": "no such path", "/var/pipe": "pipe", "/var/lib/mcagent/state.json": "own state", "/proc/cmdline": "kernel",
		"etc": "begins with /", "unit:nginx": "give its type", "unit:none.service": "no such unit", "user:nobody": "no such user",
	} {
		if _, err := Import(t.Context(), root.host(), []string{name}, Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", name, err, want)
		}
	}
	if result := root.imported(Options{}, "/var"); len(result.Warnings) != 2 {
		t.Errorf("want a warning each for the state and the pipe, got %q", result.Warnings)
	}
}
