package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/mcagent/mcagent/pkg/plan"
)

const (
	// storedReaders is as many as the daemon's record holds.
	storedReaders = 10000
	unitDir       = "/usr/lib/systemd/system"
	// ownRule gives the files the action that evidence finds, and asks for no evidence.
	ownRule = "{apiVersion: mcagent.io/v1, kind: Policy, spec: {rules: [{paths: [/etc/bench], actions: [restart: bench.service]}]}}"
)

// evidence plans an edit of each file on a tree that has this machine's dpkg database and units.
func (b *bench) evidence() error {
	if _, err := os.Stat("/var/lib/dpkg/status"); err != nil {
		fmt.Println("Evidence: skipped, as this machine has no dpkg database to copy")
		return nil
	}
	config, err := b.writeConfig(b.files, 0)
	if err != nil {
		return err
	}
	text, err := os.ReadFile(config)
	if err != nil {
		return err
	}
	edited, rule := b.dir+"/edited.ign", b.dir+"/rule.yaml"
	if err := errors.Join(writeFile(edited, strings.ReplaceAll(string(text), ";base64,", ";base64,ZWQK")), writeFile(rule, ownRule)); err != nil {
		return err
	}
	few, full := b.dir+"/few", b.dir+"/full"
	if err := errors.Join(b.makeHost(few, config, 1), b.makeHost(full, config, max(1, storedReaders/b.files)), b.checkEvidence(full, edited)); err != nil {
		return err
	}
	_, err = b.compare(fmt.Sprintf("A plan that edits %d files", b.files), b.runs,
		fixed("by a rule, with no evidence", b.mcagent, "plan", "--root", full, edited, rule),
		fixed("one reader for each file", b.mcagent, "plan", "--root", few, edited),
		fixed("a full record of readers", b.mcagent, "plan", "--root", full, edited))
	return err
}

// makeHost makes a tree that has config. Its files belong to a package with one
// service, and each has some readers: one that holds it, and others that read it at each use.
func (b *bench) makeHost(root, config string, readers int) error {
	const script = `mkdir -p "$0"/var/lib/dpkg/info "$0"/etc/systemd/system/multi-user.target.wants "$0"/usr/lib/systemd
		cp /var/lib/dpkg/status "$0"/var/lib/dpkg; cp /var/lib/dpkg/info/*.list "$0"/var/lib/dpkg/info
		cp -R /lib/systemd/system "$0"/usr/lib/systemd; ln -s usr/lib "$0"/lib
		ln -s "$1"/bench.service "$0"/etc/systemd/system/multi-user.target.wants`
	errs := []error{
		run(exec.Command("sh", "-ec", script, root, unitDir)),
		run(exec.Command(b.mcagent, "apply", "--root", root, config)),
		writeFile(root+"/var/lib/dpkg/info/bench.list", "/etc\n/etc/bench\n"+unitDir+"/bench.service\n"),
	}
	var entries []string
	for i := range readers {
		name, how := fmt.Sprintf("reader%d.service", i), "repeatedly"
		if i == 0 {
			name, how = "bench.service", "atStart"
		}
		errs = append(errs, writeFile(root+unitDir+"/"+name, "[Service]\nExecStart=/usr/bin/bench\n"))
		entries = append(entries, fmt.Sprintf(`{"unit":%q,"seen":%q,%q:true}`, name, time.Now().UTC().Format(time.RFC3339), how))
	}
	files := make([]string, b.files)
	for i := range files {
		files[i] = fmt.Sprintf("%q:[%s]", filePath(i), strings.Join(entries, ","))
	}
	return errors.Join(append(errs, writeFile(root+"/var/lib/mcagent/readers.json", `{"format":1,"files":{`+strings.Join(files, ",")+"}}"))...)
}

// checkEvidence makes sure that the plan did use the record and the database.
func (b *bench) checkEvidence(root, config string) error {
	var p struct{ Evidence []plan.Evidence }
	out, err := exec.Command(b.mcagent, "plan", "--root", root, "-o", "json", config).Output()
	if err = errors.Join(err, json.Unmarshal(out, &p)); err != nil {
		return err
	}
	if len(p.Evidence) < b.files || p.Evidence[0].Source != "daemon" {
		return errors.New("the plan did not use the record of readers")
	}
	if out, _ = exec.Command(b.mcagent, "explain", "--root", root, "/etc/bench/other").Output(); !strings.Contains(string(out), "the package of bench.service") {
		return errors.New("the plan did not use dpkg's database")
	}
	return nil
}

func writeFile(name, text string) error {
	return errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(text), 0o644))
}
