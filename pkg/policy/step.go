package policy

import (
	"strings"
	"time"
)

// The types of step that a rule can hold beside those of a plan's actions.
const (
	// None says that the change takes effect by itself.
	None ActionType = "none"
	// NextBoot says that the change may wait for the next boot, whenever that is.
	NextBoot ActionType = "next-boot"
	// Derive has the planner work the actions out from what the files say.
	Derive ActionType = "derive"
)

// Formats lists what a Derive step can name. The planner implements each.
func Formats() []string {
	return strings.Fields(`
		apache audit caddy containerd cron firewalld fstab haproxy hostname iptables keepalived keyfile kubelet linger modprobe modules networkd nftables nginx
		php postfix postgresql quadlet rancher redis registries service sudoers sysctl systemd sysusers tmpfiles tunnel udev ufw unit user-quadlet user-unit`)
}

// Step is one entry of a rule's actions.
type Step struct {
	Type ActionType `json:"type"`
	// Units are what to stop, start, reload or restart, in order.
	Units []string `json:"units,omitempty"`
	// Command is an argument list. With "{}" in it, it runs for each changed path that is there afterwards.
	Command []string `json:"command,omitempty"`
	// Format names the kind of file that a Derive step reads.
	Format string `json:"format,omitempty"`
	// Try skips a unit that is not running, or a command that is not installed.
	Try bool `json:"try,omitempty"`
	// IfRunning skips the step unless one of these units runs.
	IfRunning []string `json:"ifRunning,omitempty"`
	// Lasting marks a command that must run even if the plan reboots.
	Lasting bool          `json:"lasting,omitempty"`
	Timeout time.Duration `json:"timeout,omitempty"`
}

// String gives the step much as a policy spells it.
func (s Step) String() string {
	verb := string(s.Type)
	if s.Try {
		verb = "try-" + verb
	}
	object := strings.Join(s.Units, ", ") + strings.Join(s.Command, " ") + s.Format
	return strings.TrimSpace(verb + " " + object)
}
