package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/mcagent/mcagent/test/rig"
)

// ignition adds the files stage of Debian's Ignition, which does not sync.
func (b *bench) ignition() error {
	if os.Geteuid() != 0 {
		fmt.Println("Ignition: skipped, as it needs root")
		return nil
	}
	ignition := rig.Ignition(filepath.Join(b.tools, "ignition"))
	if err := ignition.Unpack(); err != nil {
		return err
	}
	return b.firstApply(b.files, b.runs, func(config string) program {
		return program{name: "Ignition's files stage", check: wrote(b.files), setup: func(root string) (*exec.Cmd, error) {
			return ignition.Files(config, root)
		}}
	})
}

// ansible adds ansible-core, with a local connection, pipelining and no facts.
func (b *bench) ansible() error {
	if _, err := exec.LookPath("ansible-playbook"); err != nil {
		fmt.Println("Ansible: skipped, as ansible-playbook is not installed (Debian's package is ansible-core)")
		return nil
	}
	var play strings.Builder
	play.WriteString("- hosts: localhost\n  connection: local\n  gather_facts: false\n  tasks:\n")
	for i := range b.ansibleFiles {
		if i%filesPerDirectory == 0 {
			fmt.Fprintf(&play, "  - file: {path: '{{ root }}%s', state: directory}\n", filepath.Dir(filePath(i)))
		}
		fmt.Fprintf(&play, "  - copy: {dest: '{{ root }}%s', mode: '0644', content: %q}\n", filePath(i), fileContents(i, 0))
	}
	playbook := filepath.Join(b.dir, "play.yaml")
	if err := os.WriteFile(playbook, []byte(play.String()), 0o644); err != nil {
		return err
	}
	return b.firstApply(b.ansibleFiles, min(b.runs, slowRuns), func(string) program {
		return program{name: "ansible-playbook", check: wrote(b.ansibleFiles), setup: func(root string) (*exec.Cmd, error) {
			cmd := exec.Command("ansible-playbook", "--extra-vars=root="+root, playbook)
			cmd.Env = append(os.Environ(), "LC_ALL=C.UTF-8", "ANSIBLE_PIPELINING=true", "ANSIBLE_HOME="+b.dir, "ANSIBLE_REMOTE_TEMP="+b.dir)
			return cmd, nil
		}}
	})
}
