package uses

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/unit"
	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
)

// files maps each declared path to its contents, or to "-> TARGET" for a link.
type files map[string]string

func indexOf(declared files) *Index {
	blobs, c := config.MemBlobs{}, &config.Resolved{}
	view := hostview.NewView(hostview.NewSnapshot(hostview.NewMemTree(nil, nil)), blobs, len(declared))
	for _, file := range slices.Sorted(maps.Keys(declared)) {
		entry, node := config.Entry{Path: file, Type: config.File}, model.Node{Type: model.File, Content: blobs.Add([]byte(declared[file]))}
		if target, isLink := strings.CutPrefix(declared[file], "-> "); isLink {
			entry.Type, node = config.Symlink, model.Node{Type: model.Symlink, Target: target}
		}
		c.Entries = append(c.Entries, entry)
		view.Set(file, node)
	}
	return NewIndex(view, c)
}

// service takes the lines of a [Service] section, or whole sections.
func service(name, text string) *unit.Unit {
	return &unit.Unit{Name: name, Path: "/etc/containers/systemd/app", Settings: unit.Parse([]byte("[Service]\n" + text))}
}

func TestWhatAUnitReaches(t *testing.T) {
	const none, served = Link(-1), Link(-2)
	runs := func(script string) files { return files{"/opt/s/run.sh": script} }
	const run = "ExecStart=/opt/s/run.sh start"
	for _, c := range []struct {
		unit     string
		declared files
		want     map[string]Link
	}{
		{"ExecStart=-/opt/a --config=/etc/%i.conf -f/etc/b %E/c %h/d /tmp/* https://h/etc/e", nil,
			map[string]Link{"/opt/a": Named, "/etc/x.conf": Named, "/etc/b": Named, "/etc/c": Named, "/root/d": Named, "/tmp/x": none, "/h/etc/e": none}},
		{"ExecStart=/opt/old\nExecStart=\nPIDFile=/etc/a.pid", nil, map[string]Link{"/opt/old": none, "/etc/a.pid": none}},
		{`ExecStart=app "/etc/my app/a.conf" /etc/%H.conf`, nil, map[string]Link{"/usr/local/bin/app": Named, "/etc/my app/a.conf": Named, "/etc/web1.conf": Mentioned}},
		{"Environment=D=/etc/app\nExecStart=/opt/a ${D}/a.conf $OPTS\nEnvironmentFile=-/etc/env.d/*.env\nEnvironmentFile=/etc/opts", files{"/etc/opts": "OPTS=\"-c /etc/b\"\r\n"},
			map[string]Link{"/etc/app/a.conf": Named, "/etc/b": Named, "/etc/env.d/a.env": Named, "/etc/env.d/a.bak": none}},
		{"LoadCredential=key:/etc/key\nLoadCredential=token\nImportCredential=app.*", nil,
			map[string]Link{"/etc/key": Named, "/etc/credstore/token": Named, "/etc/credstore/app.a": Named, "/etc/credstore/b": none}},
		{"WorkingDirectory=/var/home/u/app\nConfigurationDirectory=app\nBindReadOnlyPaths=-/srv/a:/a\nExecStart=node main.js", nil,
			map[string]Link{"/home/u/app/main.js": Named, "/var/home/u/app/x/y": Housed, "/etc/app/z": Housed, "/srv/a/b": Mounted, "/home/u/b": none}},
		{"User=u\nWorkingDirectory=~\nExecStart=/opt/a /etc / /var/lib", nil, map[string]Link{"/home/u/a": AtHome, "/home/u/.bashrc": none, "/etc/a": none, "/var/lib/a": none}},
		{"ExecStart=/opt/a/current/bin/a", files{"/opt/a/current": "-> v1"}, map[string]Link{"/opt/a/current": Named, "/opt/a/v1/bin/a": Named, "/opt/a/v2/bin/a": none}},
		{"ExecStart=/opt/a -c /etc/a.conf /etc/a.d", files{"/etc/a.conf": "cert: /etc/tls/a.crt\n# /etc/old\nlog: /srv/logs"},
			map[string]Link{"/etc/tls/a.crt": Mentioned, "/etc/old": none, "/srv/logs/x": none, "/etc/a.d/x": Beneath}},
		{"ExecStart=/usr/bin/python3 /opt/a/main.py", files{"/opt/a/main.py": "open('/etc/a.json')"}, map[string]Link{"/etc/a.json": Mentioned, "/opt/a/util.py": Mentioned}},

		// What only writes is no reader.
		{"ExecStart=mkdir -p /srv/a\nExecStart=chown -R u /srv/a\nExecStart=rm -rf /srv/b\nExecStart=cp -r /srv/in /srv/c\nExecStart=curl -sSLo /srv/d/x u\nExecStart=tar xf /srv/t -C /srv/e", nil,
			map[string]Link{"/srv/a": Touched, "/srv/a/x": none, "/srv/b/x": none, "/srv/in/x": Beneath, "/srv/c/x": none, "/srv/d/x": none, "/srv/t": Named, "/srv/e/x": none}},
		{`ExecStart=/bin/sh -ec 'OUT=/etc/out; envsubst </etc/in >$$OUT; date | tee -a /etc/log'`, nil, map[string]Link{"/etc/in": Named, "/etc/out": none, "/etc/log": none}},

		// Scripts.
		{run, files{"/opt/s/run.sh": "#!/bin/bash\nD=$(cd \"$(dirname \"${BASH_SOURCE[0]}\")\" && pwd)\n. \"$D/lib.sh\"\nload a\nsudo -u u helper\n",
			"/opt/s/lib.sh": "load() { cat \"${DIR:-/etc/s}/$1.conf\"; }\nunused() { cat /etc/unused; }", "/usr/local/bin/helper": "cd /srv/h; exec app x.yaml"},
			map[string]Link{"/opt/s/lib.sh": Named, "/etc/s/a.conf": Named, "/etc/s/b.conf": none, "/etc/unused": none, "/usr/local/bin/helper": Named, "/srv/h/x.yaml": Named}},
		{run, runs("case $1 in start) cat /etc/a;; *) cat /etc/b;; esac # /etc/c\nfor f in /etc/d/*.yaml; do apply $f; done\nfor d in /srv/x; do mkdir $d; done"),
			map[string]Link{"/etc/a": Named, "/etc/b": none, "/etc/c": none, "/etc/d/1.yaml": Mentioned, "/srv/x/y": none}},
		{run, runs("f() { f $1x; f $1y; /opt/s/run.sh $1z; }; f; a=aa\n" + strings.Repeat("a=$a$a\n", 80) + "cat /etc/a"), map[string]Link{"/etc/a": Named}},
		{run, runs("x='eval $x; sh -c \"$x\"'; eval $x\n" + strings.Repeat("b=(b $b $b)\n", 80) + "cat /etc/a"), map[string]Link{"/etc/a": Named}},
		{run, runs("if then ( /etc/a"), map[string]Link{"/etc/a": Mentioned}},

		// Containers.
		{"ExecStart=/usr/bin/podman run -v /srv/a:/etc/a:Z --volume=data:/data -v /etc:/host --mount type=bind,src=/srv/b,dst=/b --env-file /etc/e --secret s,type=env img /etc/inside /host/c", nil,
			map[string]Link{"/srv/a/x": Mounted, "/srv/b/x": Mounted, "/etc/e": Named, "secret s": Named, "/etc/inside": none, "/etc/c": Named, "/etc/d": none}},
		{"[Container]\nVolume=./conf:/conf\nVolume=/srv/site:/usr/share/nginx/html\nVolume=/srv/page.html:/html/a.html\nEnvironmentFile=a.env\nEnvironment=F=/etc/inside\nPodmanArgs=-v /srv/p:/p", nil,
			map[string]Link{"/etc/containers/systemd/conf/x": Mounted, "/srv/site/index.html": served, "/srv/site/a.conf": Mounted, "/srv/page.html": Named,
				"/etc/containers/systemd/a.env": Named, "/etc/inside": none, "/srv/p/x": Mounted}},
		{"[Kube]\nYaml=/etc/pod.yaml", files{"/etc/pod.yaml": "kind: Pod\nspec:\n  volumes:\n  - {name: a, hostPath: {path: /srv/a}}\n"}, map[string]Link{"/etc/pod.yaml": Named, "/srv/a/x": Mounted}},
		{"ExecStart=docker compose -f /srv/s/c.yaml up", files{"/srv/s/c.yaml": "services:\n  a:\n    volumes: [./conf:/conf]\n    env_file: a.env\n"},
			map[string]Link{"/srv/s/.env": Named, "/srv/s/a.env": Named, "/srv/s/conf/x": Mounted, "/srv/s/README": none}},
	} {
		x := indexOf(c.declared)
		x.Add(service("a@x.service", c.unit))
		for file, want := range c.want {
			got := none
			for _, f := range Closest(x.Reaching(file)) {
				if got = f.Link; f.Served {
					got = served
				}
			}
			if got != want {
				t.Errorf("%s\n%s: got link %d, want %d", c.unit, file, got, want)
			}
		}
	}
}

func TestWhetherAUnitReboots(t *testing.T) {
	const script = "in /opt/run"
	for _, c := range []struct{ unit, script, want string }{
		{"ExecStart=/bin/systemctl --no-block reboot", "", "in ExecStart"},
		{"ExecStartPost=-/sbin/shutdown -r +1", "", "in ExecStartPost"},
		{"ExecStart=rpm-ostree install -r vim", "", "in ExecStart"},
		{"ExecStart=/bin/sh -c 'touch /x && sudo systemctl soft-reboot'", "", "in ExecStart"},
		{"ExecStart=/bin/true ; systemctl start kexec.target", "", "in ExecStart"},
		{"Type=oneshot\nExecStop=reboot", "", "in ExecStop"},
		{"[Unit]\nSuccessAction=reboot-force", "", "with SuccessAction"},
		{"ExecStart=/opt/run", "done() { reboot; }", ""},
		{"ExecStart=/opt/run", "end() { timeout 5 reboot; }\ntrap end EXIT", script},
		{"ExecStart=/opt/run", "if changed; then echo b > /proc/sysrq-trigger; fi", script},
		{"ExecStart=/opt/run", "#!/usr/bin/python3\nsubprocess.run(['systemctl', 'reboot'])", script},
		{"Type=oneshot\nExecStart=/opt/run", "while true; do ready && reboot; done", script},

		{"ExecStart=/opt/run", "while true; do ping -c1 gw || reboot; done", ""},
		{"ExecStart=/opt/run start", "case $1 in start) ;; reboot) reboot;; esac", ""},
		{"ExecStart=/opt/run", "# reboot\necho reboot\ncommand -v reboot\nshutdown -c\nssh h reboot\ncat <<E\nreboot\nE\n", ""},
		{"ExecStart=systemd-run --on-calendar=03:00 systemctl reboot", "", ""},
		{"ExecStart=rpm-ostree install --apply-live vim\nExecStart=systemctl mask reboot.target\nExecStart=podman run img reboot", "", ""},
		{"ExecStart=/opt/a\nExecStop=reboot\n[Unit]\nFailureAction=reboot", "", ""},
	} {
		if got := indexOf(files{"/opt/run": c.script}).Reboots(service("a.service", c.unit), false); got != c.want {
			t.Errorf("%s\n%s\ngot %q, want %q", c.unit, c.script, got, c.want)
		}
	}
}

func TestWhichConditionsAreSureToFail(t *testing.T) {
	for conditions, want := range map[string]bool{
		"ConditionFirstBoot=yes":                                    true,
		"ConditionFirstBoot=!no":                                    true,
		"ConditionFirstBoot=no":                                     false,
		"ConditionKernelCommandLine=ignition.firstboot":             true,
		"ConditionKernelCommandLine=!ignition.firstboot":            false,
		"ConditionPathExists=!/var/lib/%N.stamp":                    true,
		"ConditionPathExists=/var/lib/missing":                      false,
		"ConditionFirstBoot=|yes\nConditionPathExists=|!/var/lib/b": false,
		"ConditionFirstBoot=yes\nConditionPathExists=":              false,
	} {
		why := Skipped(service("a.service", "[Unit]\n"+conditions), func(file string) bool { return file == "/var/lib/a.stamp" })
		if (why != "") != want {
			t.Errorf("%s: got %q", conditions, why)
		}
	}
}

func TestWhatAUnitMakesAndStarts(t *testing.T) {
	x := indexOf(files{"/opt/run": "gen > /run/a.env 2>/dev/null\npodman secret create --replace db /etc/db\nsystemctl enable --now b"})
	u := service("a.service", "ExecStart=/opt/run")
	if outputs := x.Outputs(u); !slices.Contains(outputs, "/run/a.env") || !slices.Contains(outputs, "secret db") || slices.Contains(outputs, "/dev/null") {
		t.Errorf("the outputs are %q", outputs)
	}
	if got := x.Starts(u); !slices.Equal(got, []string{"b.service"}) {
		t.Errorf("it starts %q", got)
	}
}

// sharedScript gives n units that all run one script of n lines.
func sharedScript(n int) *Index {
	var script strings.Builder
	for i := range n {
		fmt.Fprintf(&script, "cat /etc/app/%d.conf\n", i)
	}
	x := indexOf(files{"/opt/run": script.String()})
	for i := range n {
		x.Add(service(fmt.Sprintf("a%d.service", i), fmt.Sprintf("Environment=ID=%d\nExecStart=/opt/run %d", i, i)))
	}
	return x
}

func TestUnitsShareTheReadingOfAScript(t *testing.T) {
	x := sharedScript(200)
	if got := len(x.byPath["/etc/app/7.conf"]); got != 1 {
		t.Errorf("the script was read %d times", got)
	}
	found := Closest(x.Reaching("/etc/app/7.conf"))
	if len(found) != 200 || found[0].How != "which a0.service reaches through /opt/run" {
		t.Errorf("got %d findings, the first %+v", len(found), found[0])
	}
}

// BenchmarkIndex shows the growth: ten times the units and the lines take about ten times as long.
func BenchmarkIndex(b *testing.B) {
	for _, n := range []int{100, 1000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				sharedScript(n)
			}
		})
	}
}
