package rig

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// Ignition is a directory that holds Debian's Ignition.
type Ignition string

const ignitionProgram = "usr/lib/dracut/modules.d/30ignition/ignition"

// Unpack downloads the package, unless it is there. It is not installed, which would add initramfs hooks.
func (dir Ignition) Unpack() error {
	if _, err := os.Stat(filepath.Join(string(dir), ignitionProgram)); err == nil {
		return nil
	}
	// This build always relabels, so it gets a setfiles that does nothing.
	return Host("sh", "-ec", `mkdir -p "$0"; cd "$0"; printf '#!/bin/sh\ncat >/dev/null\n' >setfiles; chmod +x setfiles
		apt-get -q download ignition; dpkg -x ignition_*.deb .`, string(dir))
}

// Files reads a config, and gives the command that then writes it to root. Neither has a network.
func (dir Ignition) Files(config, root string) (*exec.Cmd, error) {
	stage := func(name string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(string(dir), ignitionProgram), "--platform=file", "--stage="+name, "--root="+root,
			"--log-to-stdout", "--config-cache="+root+".json", "--state-file="+root+".state", "--neednet="+root+".neednet")
		cmd.Env = []string{"IGNITION_CONFIG_FILE=" + config, "PATH=" + string(dir) + ":" + os.Getenv("PATH")}
		cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
		return cmd
	}
	if err := Host("sh", "-ec", `mkdir -p "$0"; echo SELINUXTYPE=none >"$0/config"`, root+"/etc/selinux"); err != nil {
		return nil, err
	}
	return stage("files"), runCmd(stage("fetch-offline"))
}
