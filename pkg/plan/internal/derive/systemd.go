package derive

import (
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/internal/unit"
	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
	"github.com/mcagent/mcagent/pkg/policy"
)

// managerKeys are the beginnings of the keys of system.conf that a reload
// applies in full. The others shape processes, which running units keep.
var managerKeys = []string{
	"Log", "DumpCore", "Crash", "ShowStatus", "StatusUnitFormat", "CtrlAltDelBurstAction", "ReloadLimit",
	"RuntimeWatchdog", "RebootWatchdog", "ShutdownWatchdog", "KExecWatchdog", "WatchdogDevice",
	"DefaultTimeout", "DefaultDeviceTimeout", "DefaultRestartSec", "DefaultStartLimit", "DefaultTimerAccuracy",
}

// deriveSystemd reloads the manager for the settings of system.conf that a reload applies.
func deriveSystemd(c *Context) {
	old, next := managerSettings(c.Old), managerSettings(c.Next)
	for _, setting := range slices.Concat(old, next) {
		switch {
		case slices.Equal(old.Values(setting.Section, setting.Key), next.Values(setting.Section, setting.Key)):
		case slices.ContainsFunc(managerKeys, func(prefix string) bool { return strings.HasPrefix(setting.Key, prefix) }):
			c.Ask(model.Action{Type: policy.DaemonReload}, "")
		default:
			c.reboot("running services keep the settings that they started with")
		}
	}
}

func managerSettings(v *hostview.View) unit.Settings {
	return v.Settings(append([]string{"/etc/systemd/system.conf"}, v.InForce(hostview.ConfigDirs("systemd/system.conf.d"), ".conf")...)...)
}
