package boot

import (
	"testing"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/test/rig"
)

func TestAnUpdatersDeploymentIsRefusedAndKept(t *testing.T) {
	const theirs = unverified + "registry.example/os:theirs"
	eachTool(t, func(t *testing.T, s *sysroot) {
		r, err := s.prepare(config.OS{}, withImage(""))
		rig.Must(t, err)
		rig.Must(t, s.CheckNextBoot(t.Context()))

		s.stage(tree{origin: theirs, locked: true})
		wantError(t, s.CheckNextBoot(t.Context()), "Zincati has staged", "cleanup --pending")

		s.active = []string{"bootc-fetch-apply-updates.timer"}
		s.stage(tree{origin: theirs})
		wantError(t, s.Apply(t.Context(), r), "bootc's timer has staged")
		rig.Must(t, s.Revert(t.Context(), r))
		rig.Equal(t, "the next boot", s.reboot(), theirs)
		rig.Must(t, s.CheckNextBoot(t.Context()))
	})
}

func TestOurOwnDeploymentsAreNotTakenForAnUpdaters(t *testing.T) {
	eachTool(t, func(t *testing.T, s *sysroot) {
		r := s.change(config.OS{}, withImage(""))
		rig.Must(t, s.CheckNextBoot(t.Context()))
		s.reboot()
		rig.Must(t, s.Revert(t.Context(), r))
		rig.Must(t, s.CheckNextBoot(t.Context()))
	})
}

func TestAPartitionThatUpdateEngineHasStaged(t *testing.T) {
	s := newScratch(t, rig.Files{"/usr/bin/update_engine_client": "echo CURRENT_OP=UPDATE_STATUS_IDLE"})
	rig.Must(t, s.CheckNextBoot(t.Context()))
	s.write("/usr/bin/update_engine_client", "echo CURRENT_OP=UPDATE_STATUS_UPDATED_NEED_REBOOT; echo NEW_VERSION=4081.2.0")
	wantError(t, s.CheckNextBoot(t.Context()), "update_engine has staged")

	s.write("/usr/bin/update_engine_client", "exit 1")
	rig.Must(t, s.CheckNextBoot(t.Context()))
	s.write("/run/update_engine_autoupdate_completed", "")
	wantError(t, s.CheckNextBoot(t.Context()), "update_engine has staged")
}
