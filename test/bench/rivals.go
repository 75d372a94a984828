package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// ignition adds the files stage of Debian's Ignition, which does not sync.
func (b *bench) ignition() error {
	if os.Geteuid() != 0 {
		fmt.Println("Ignition: skipped, as it needs root")
		return nil
	}
	binary, err := b.unpackIgnition()
	if err != nil {
		return err
	}
	// This build always relabels.
	if err := os.WriteFile(filepath.Join(b.dir, "setfiles"), []byte("#!/bin/sh\ncat >/dev/null\n"), 0o755); err != nil {
		return err
	}
	return b.firstApply(b.files, b.runs, func(config string) contender {
		stage := func(name, root string) *exec.Cmd {
			cmd := exec.Command(binary, "--platform=file", "--stage="+name, "--root="+root, "--log-to-stdout",
				"--config-cache="+root+".json", "--state-file="+root+".state", "--neednet="+root+".neednet")
			cmd.Env = []string{"IGNITION_CONFIG_FILE=" + config, "PATH=" + b.dir + ":" + os.Getenv("PATH")}
			cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
			return cmd
		}
		return contender{name: "Ignition's files stage", check: wrote(b.files), setup: func(root string) (*exec.Cmd, error) {
			return stage("files", root), errors.Join(
				os.MkdirAll(root+"/etc/selinux", 0o755),
				os.WriteFile(root+"/etc/selinux/config", []byte("SELINUXTYPE=none\n"), 0o644),
				run(stage("fetch-offline", root)))
		}}
	})
}

// unpackIgnition does not install the package, which would add initramfs hooks.
func (b *bench) unpackIgnition() (string, error) {
	dir := filepath.Join(b.tools, "ignition")
	binary := filepath.Join(dir, "usr/lib/dracut/modules.d/30ignition/ignition")
	if _, err := os.Stat(binary); err == nil {
		return binary, nil
	}
	cmd := exec.Command("sh", "-ec", `apt-get download ignition; mkdir -p "$0"; dpkg -x ignition_*.deb "$0"`, dir)
	cmd.Dir = b.dir
	return binary, run(cmd)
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
	return b.firstApply(b.ansibleFiles, min(b.runs, slowRuns), func(string) contender {
		return contender{name: "ansible-playbook", check: wrote(b.ansibleFiles), setup: func(root string) (*exec.Cmd, error) {
			cmd := exec.Command("ansible-playbook", "--extra-vars=root="+root, playbook)
			cmd.Env = append(os.Environ(), "LC_ALL=C.UTF-8", "ANSIBLE_PIPELINING=true", "ANSIBLE_HOME="+b.dir, "ANSIBLE_REMOTE_TEMP="+b.dir)
			return cmd, nil
		}}
	})
}
