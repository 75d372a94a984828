//go:build e2e

package transaction

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

var (
	historySeed   = flag.Uint64("history.seed", 1, "the seed of the random history")
	historyRounds = flag.Int("history.rounds", 20, "the number of updates in the random history")
)

// otherProgram changes the host as an administrator, dpkg or a service would. Each
// change writes a mark of its own, which is listed in /root/marks for as long as
// nobody but mcagent could have removed it.
const otherProgram = `#!/bin/sh -e
mark=theirs-$2- path=$3
forget() { for old in $(cat "$@" 2>/dev/null | grep -o 'theirs-[0-9]*-'); do rm -f /root/marks/$old; done; }
case $1 in
append) mkdir -p ${path%/*}; echo $mark >>$path ;;
replace) mkdir -p ${path%/*}; forget $path; echo $mark >$path.new; mv $path.new $path; echo $path >>/root/replaced ;;
useradd) useradd -M -c $mark admin$2; path=/etc/passwd ;;
upgrade)
	cd /root/package; forget etc/package/* /etc/package/*.dpkg-old
	printf 'Package: demo\nVersion: %s\nArchitecture: all\nMaintainer: a\nDescription: a\n' $2 >DEBIAN/control
	echo $mark | tee etc/package/edited.conf >etc/package/plain.conf
	dpkg-deb -Znone -b . ../demo.deb
	dpkg --force-unsafe-io --force-$3 -i ../demo.deb
	[ $3 = confold ] || ls /etc/package/*.conf >>/root/replaced
	path=/etc/package ;;
esac
echo $path >/root/marks/$mark
`

// hookProgram runs, once, what the test has left for a moment of an update.
const hookProgram = `#!/bin/sh
for hook in "$@"; do
	mv /run/hooks/$hook /run/hook.$hook 2>/dev/null || continue
	sh -e /run/hook.$hook >>/run/hooks.log 2>&1 || touch /run/hook-failed
	break
done
`

// A config declares all of a whole file, and some lines or the mode of a shared one.
var (
	wholeFiles  = []string{"/etc/data/a.conf", "/etc/data/b.conf", "/srv/app/conf.d/ours.conf", "/etc/package/edited.conf", "/etc/package/plain.conf"}
	sharedFiles = []string{"/etc/data/hosts", "/srv/log"}
)

const database = "/srv/database"

// version is one config of a history. All that it writes has its name.
type version struct {
	name   string
	broken bool
	paths  []string
	users  []string
	butane string
}

type history struct {
	*host
	random *rand.Rand
	marks  int
	have   version
}

func pick[T any](h *history, from ...T) T { return from[h.random.IntN(len(from))] }

func (h *history) newVersion(round int, broken bool) version {
	v := version{name: fmt.Sprintf("ours-%d-", round), broken: broken}
	files, more := conf(v.name), []string{}
	if broken {
		// The failing service leaves a file in the directory that replaces this one.
		files = conf("broken").With("/srv/turns/ours", v.name)
	} else {
		files["/srv/turns"] = v.name
	}
	for _, path := range slices.Concat(wholeFiles, sharedFiles) {
		switch {
		case h.random.IntN(3) == 0:
			continue
		case slices.Contains(wholeFiles, path):
			files[path] = v.name + "\n"
		default:
			more = append(more, fmt.Sprintf("    - {path: %s, append: [{inline: \"%s\\n\"}]}", path, v.name))
		}
		v.paths = append(v.paths, path)
	}
	if h.random.IntN(2) == 0 {
		more = append(more, fmt.Sprintf("    - {path: %s, mode: %s}", database, pick(h, "0600", "0640")))
	}
	var users []string
	for _, name := range []string{"ann", "bob", fmt.Sprint("user", round)} {
		if h.random.IntN(2) == 0 {
			v.users, users = append(v.users, name), append(users, "{name: "+name+"}")
		}
	}
	worker := "[Service]\nExecStart=/usr/bin/env V=" + v.name + " sleep 1000000\nExecStop=/usr/local/bin/hook stop " + v.name + "\n[Install]\nWantedBy=multi-user.target\n"
	v.butane = files.Butane(append(more,
		"passwd: {users: ["+strings.Join(users, ", ")+"]}",
		fmt.Sprintf("systemd: {units: [{name: worker.service, enabled: true, contents: %q}]}\n", worker))...)
	return v
}

func (h *history) change(kind, argument string) string {
	h.marks++
	return fmt.Sprintf("other %s %d %s\n", kind, h.marks, argument)
}

// changes gives a script of up to n changes by others.
func (h *history) changes(n int, accounts bool) (script string) {
	for range h.random.IntN(n + 1) {
		edited := pick(h, wholeFiles[:len(wholeFiles)-1]...)
		switch kind := h.random.IntN(8); {
		case kind == 0 && accounts:
			script += h.change("useradd", "")
		case kind == 1:
			script += h.change("upgrade", pick(h, "confold", "confold", "confnew"))
		case kind == 2:
			script += h.change("replace", edited)
		case kind == 3:
			script += h.change("append", edited)
		case kind == 4:
			script += h.change("append", fmt.Sprint("/srv/app/conf.d/dropped", h.marks))
		default:
			script += h.change("append", pick(h, append([]string{database}, sharedFiles...)...))
		}
	}
	return script
}

// play runs one update, with others at work before it and at some of its moments.
func (h *history) play(round int) {
	next := h.newVersion(round, h.random.IntN(4) == 0)
	// The worker stops before the writes, while mcagent has the lock of the account files.
	// The web service starts after them, and again in a rollback.
	hooks := map[string]string{}
	for _, moment := range []string{"stop", "start", "again"} {
		if h.random.IntN(3) == 0 {
			hooks[moment] = h.changes(3, moment != "stop")
		}
	}
	if next.broken {
		hooks["start"] += "[ ! -d /srv/turns ] || " + h.change("append", "/srv/turns/pid")
	}
	apply, undisturbed := "mcagent apply --yes /root/next.bu", len(hooks) == 0
	script := h.changes(3, true) + "sh -c 'echo $$ >/run/apply.pid; exec " + apply
	switch h.random.IntN(6) {
	case 0:
		hooks[pick(h, "stop", "start", "again")] += "kill -9 $(cat /run/apply.pid) || true\n"
		script, undisturbed = script+"' || true", false
	case 1:
		script, undisturbed = script+fmt.Sprintf("' & sleep %.2f; kill -9 $! || true; wait", h.random.Float64()/2), false
	case 2:
		script, undisturbed = script+" --try 10m' || exit 0\n"+h.changes(3, true)+"mcagent "+pick(h, "confirm", "rollback --yes"), false
	default:
		script += "' || true"
	}
	h.WriteFile("/root/next.bu", next.butane, 0o600)
	h.Sh("rm -f /run/hooks/*")
	for moment, text := range hooks {
		h.WriteFile("/run/hooks/"+moment, text, 0o600)
	}
	if hooks["again"] != "" && hooks["start"] == "" {
		h.WriteFile("/run/hooks/start", "", 0o600)
	}
	result := h.Exec("sh", "-ec", "exec 2>&1\n"+script)
	h.t.Logf("round %d: %s\n%s\nwith the hooks %q\n%s", round, next.butane, script, hooks, result.Stdout)
	if result.Code != 0 {
		h.t.Fatalf("round %d: %v", round, result)
	}
	h.awaitIdle()
	switch took := h.ReadFile("/etc/web.conf") == next.name; {
	case took:
		h.have = next
	case undisturbed && !next.broken:
		h.t.Fatalf("round %d: a good config did not get through", round)
	}
	h.checkWhole()
	h.checkNothingLost("/var/lib/mcagent")
	if undisturbed && !next.broken {
		h.Sh(": >/root/replaced")
	}
}

// checkWhole checks that the host has all of one config and nothing of another, with its services up on it.
func (h *history) checkWhole() {
	h.t.Helper()
	v := h.have
	got := h.Sh(`echo $(cat /etc/web.conf) $(cat /run/serving) $(cat /srv/turns) $(systemctl is-active web worker) \
		$(tr '\0' '\n' </proc/$(systemctl show -P MainPID worker)/environ | sed -n 's/^V=//p')`)
	rig.Equal(h.t, "the services and their files", got, fmt.Sprintf("%[1]s %[1]s %[1]s active active %[1]s", v.name))
	replaced := strings.Fields(h.ReadFile("/root/replaced"))
	for _, path := range slices.Concat(wholeFiles, sharedFiles) {
		var ours, want []string
		if h.Exists(path) {
			ours = slices.DeleteFunc(strings.Fields(h.ReadFile(path)), func(line string) bool { return !strings.HasPrefix(line, "ours-") })
		}
		if slices.Contains(v.paths, path) && (len(ours) > 0 || !slices.Contains(replaced, path)) {
			want = []string{v.name}
		}
		if !slices.Equal(ours, want) {
			h.t.Fatalf("%s has %q of ours, want %q", path, ours, want)
		}
	}
	for _, user := range v.users {
		rig.Contains(h.t, h.ReadFile("/etc/passwd"), "\n"+user+":")
	}
}

// checkNothingLost finds each mark of the others in its place, or else in saved. No ID may have two names.
func (h *history) checkNothingLost(saved string) {
	h.t.Helper()
	if h.Exists("/run/hook-failed") {
		h.t.Fatalf("someone else could not change the host:\n%s", h.ReadFile("/run/hooks.log"))
	}
	anywhere := h.Sh("grep -rahoD skip --exclude=guard 'theirs-[0-9]*-' /etc/data /etc/package /etc/passwd /srv " + saved + " | sort -u")
	for line := range strings.Lines(h.Sh("cd /root/marks; grep . *")) {
		mark, path, _ := strings.Cut(strings.TrimSpace(line), ":")
		// Only what is at a path that a config declares whole may have been moved.
		moved := slices.Contains(wholeFiles, path) || path == "/etc/package" || path == "/srv/turns/pid"
		if moved && !strings.Contains(anywhere, mark) || !moved && !strings.Contains(h.ReadFile(path), mark) {
			h.t.Fatalf("%s, which was written to %s, is lost", mark, path)
		}
	}
	rig.Equal(h.t, "the IDs that are shared", h.Sh("for f in passwd group; do cut -d: -f3 /etc/$f | sort | uniq -d; done"), "")
}

// An administrator, dpkg and a service change the host between and during updates,
// some of which fail, are killed or are taken back.
func TestRandomHistoriesLoseNothing(t *testing.T) {
	h := &history{host: start(t, rig.Options{}), random: rand.New(rand.NewPCG(*historySeed, 0))}
	h.WriteFile("/usr/local/bin/other", otherProgram, 0o755)
	h.WriteFile("/usr/local/bin/hook", hookProgram, 0o755)
	h.WriteFile("/usr/lib/systemd/system/web.service.d/hook.conf", "[Service]\nExecStartPre=/usr/local/bin/hook start again\n", 0o644)
	h.WriteFile("/root/package/DEBIAN/conffiles", "/etc/package/edited.conf\n/etc/package/plain.conf\n", 0o644)
	h.WriteFile("/etc/mcagent/policy.d/test.yaml", strings.Replace(policy, "/etc/data,", "/etc/data, /etc/package,", 1), 0o644)
	h.Sh("mkdir -p /root/marks /run/hooks /root/package/etc/package; touch /root/replaced; systemctl daemon-reload\n" +
		h.change("upgrade", "confold") + h.change("append", database) + h.change("append", sharedFiles[0]) + h.change("append", sharedFiles[1]))
	good := func(round int) {
		h.have = h.newVersion(round, false)
		h.WriteFile("/root/next.bu", h.have.butane, 0o600)
		h.Sh("rm -f /run/hooks/*; : >/root/replaced")
		h.Mcagent(0, "apply", "--yes", "/root/next.bu")
		h.Mcagent(0, "verify")
		h.checkWhole()
	}
	good(0)
	for round := 1; round <= *historyRounds; round++ {
		h.play(round)
	}
	good(*historyRounds + 1)

	// Without mcagent, all is in plain files, and the package has its newest one back.
	h.Sh("systemctl stop web")
	h.Mcagent(0, "release", "--restore", "--yes")
	h.checkNothingLost("/var/lib/mcagent.released/overwritten")
	rig.Equal(t, "the package's file", h.ReadFile("/etc/package/plain.conf"), h.ReadFile("/root/package/etc/package/plain.conf"))
}
