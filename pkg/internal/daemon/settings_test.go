package daemon

import (
	"fmt"
	"os"
	"testing"

	"github.com/mcagent/mcagent/pkg/internal/daemon/settings"
	"github.com/mcagent/mcagent/test/rig"
)

// passes does a few passes, as the watchers would have the loop do.
func (b *testbed) passes() {
	for range 3 {
		b.pass(b.t.Context())
	}
}

// bootWithFile starts a new boot, whose daemon reads the settings file as Run does.
func (b *testbed) bootWithFile() {
	b.settings = b.file(settings.Path)
	b.reboot()
	b.settingsFile = &settings.File{Text: []byte(b.settings)}
	b.resumeSettings()
}

func TestSettingsFollowTheConfigThatDeclaresChangesAndDropsThem(t *testing.T) {
	b := newTestbed(t, "")
	b.editByHand(settings.Path, "recheck: 1s")
	for _, step := range [][]string{{"2s", settings.Path, "'recheck: 2s'"}, {"3s", settings.Path, "'recheck: 3s'"}, {"1s", "/etc/motd", "a"}} {
		b.declare(step[1:]...)
		b.passes()
		rig.Equal(t, "recheck, here and for other goroutines", fmt.Sprint(b.loop.settings.Recheck, b.shared.Load().Recheck), step[0]+" "+step[0])
	}
}

func TestSettingsCountOnlyOnceTheirUpdateHasCommitted(t *testing.T) {
	for name, commits := range map[string]bool{"a commit": true, "a rollback": false} {
		t.Run(name, func(t *testing.T) {
			b := newTestbed(t, "")
			b.editByHand(settings.Path, "recheck: 1s")
			b.declare(settings.Path, "'{recheck: 2s, observeOnly: true}'", "/etc/unknown", "a")
			b.passes()
			rig.Equal(t, "the reboot, and recheck before it", fmt.Sprint(b.system.Stopping(), b.loop.settings.Recheck), "true 1s")
			b.bootWithFile()
			b.observe(t.Context())
			rig.Equal(t, "the settings after it", fmt.Sprint(b.ObserveOnly, b.loop.settings.Recheck), "false 1s")

			want := "true 2s"
			if !commits {
				want = "false 1s"
				_, err := b.engine.Abort(t.Context(), true, b.runOptions())
				rig.Must(t, err)
				b.bootWithFile()
			}
			b.passes()
			rig.Equal(t, "the settings in the end", fmt.Sprint(b.ObserveOnly, b.loop.settings.Recheck), want)
		})
	}
}

func TestAnEditByHandIsFollowedWhileAnotherUpdateIsOpen(t *testing.T) {
	b := newTestbed(t, "")
	b.editByHand(settings.Path, "reboot: external")
	b.declare("/etc/unknown", "a")
	b.passes()
	rig.Equal(t, "an update has written, and rebooted", fmt.Sprint(b.status.Update.Written, b.system.Stopping()), "true false")
	b.editByHand(settings.Path, "reboot: auto")
	b.passes()
	rig.Equal(t, "it reboots", b.system.Stopping(), true)
}

func TestSettingsThatCannotBeReadLiftNoWindow(t *testing.T) {
	for name, spoil := range map[string]func(b *testbed){
		"a typo": func(b *testbed) { b.editByHand(settings.Path, "window: []") },
		"a dangling link": func(b *testbed) {
			rig.Must(b.t, os.Remove(b.root+settings.Path))
			rig.Must(b.t, os.Symlink("/nowhere", b.root+settings.Path))
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newTestbed(t, "")
			b.editByHand(settings.Path, nightly)
			b.declare("/etc/unknown", "a")
			b.passes()
			spoil(b)
			b.passes()
			rig.Contains(t, fmt.Sprint(b.Waiting, b.Warnings), "the maintenance window opens", "cannot read "+settings.Path)
			rig.Equal(t, "the file and the metric", fmt.Sprint(b.file("/etc/unknown"), b.gauges().SettingsError), "true")
		})
	}
}

func TestAConfigCanTakeBackWhatAConfigHasSetButNotWhatTheHostHas(t *testing.T) {
	for _, text := range []string{"observeOnly: true", "maxDisruption: none", "policy: /etc/mcagent/broken.yaml"} {
		for name, back := range map[string][]string{"a change": {settings.Path, "'recheck: 1s'"}, "a drop": nil} {
			for _, byHand := range []bool{false, true} {
				t.Run(fmt.Sprint(text, ", ", name, ", by hand: ", byHand), func(t *testing.T) {
					b := newTestbed(t, "")
					b.declare(settings.Path, "'"+text+"'", "/etc/mcagent/broken.yaml", "broken")
					b.passes()
					b.declare(settings.Path, "'"+text+"'", "/etc/mcagent/broken.yaml", "broken", "/etc/unknown", "a")
					b.passes()
					rig.Equal(t, "the file, while the setting stays", b.file("/etc/unknown"), "")

					want := "a"
					if byHand {
						want = ""
						b.editByHand(settings.Path, text+" # Until the audit is over.")
					}
					b.bootWithFile()
					b.declare(append([]string{"/etc/unknown", "a"}, back...)...)
					b.passes()
					rig.Equal(t, "the file", b.file("/etc/unknown"), want)
				})
			}
		}
	}
}

func TestDroppingAConfigsSettingsBringsTheHostsOwnLimitBack(t *testing.T) {
	b := newTestbed(t, "")
	b.editByHand(settings.Path, "maxDisruption: restart")
	b.declare(settings.Path, "'maxDisruption: none'")
	b.passes()
	b.declare("/etc/unknown", "a")
	b.passes()
	rig.Contains(t, b.LastError, "needs reboot, which is over maxDisruption")
}

func TestAConfigWhoseSettingsNameNoPolicyIsRefused(t *testing.T) {
	b := newTestbed(t, "")
	b.declare(settings.Path, "'policy: strikt'")
	b.pass(t.Context())
	rig.Contains(t, b.LastError, "cannot apply "+settings.Path+": policy:", "strikt")
	rig.Equal(t, "the file", b.file(settings.Path), "")
}
