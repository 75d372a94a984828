package test

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/pkg/policy"
	"github.com/mcagent/mcagent/test/rig"
)

// It counts the MachineConfigs that change something, and leave kernel, OS and disks alone.
func TestMostMachineConfigsNeedNoReboot(t *testing.T) {
	files, _ := filepath.Glob(filepath.Join(corpusDir(t), "machineconfig/*"))
	r, empty := forbidNetwork(t), filepath.Join(rig.Repo(t), "templates/examples/empty.yaml")
	needsBoot := []policy.Kind{policy.KindKernelArguments, policy.KindOSImage, policy.KindExtensions, policy.KindKernelType, policy.KindFIPS}
	total, spared := 0, map[string]int{}
	for _, file := range files {
		var want struct{ Configs []expected }
		must(t, json.Unmarshal([]byte(readFile(t, filepath.Join(corpusDir(t), "expected/machineconfig", filepath.Base(file)+".json"))), &want))
		if slices.ContainsFunc(want.Configs, func(doc expected) bool { return strings.HasSuffix(doc.Version, "-experimental") }) {
			continue
		}
		p := r.plan("--offline", "--from", empty, file)
		if len(p.Changes) == 0 || slices.ContainsFunc(p.Changes, func(c policy.Change) bool { return slices.Contains(needsBoot, c.Kind) }) ||
			slices.ContainsFunc(p.Warnings, func(w string) bool { return strings.Contains(w, "already provisioned") }) {
			continue
		}
		total++
		for _, name := range []string{"default", "openshift"} {
			if r.plan("--offline", "--policy", name, "--from", empty, file).Disruption < policy.DisruptionReboot {
				spared[name]++
			}
		}
	}
	t.Logf("of %d, these many plan no reboot: %v", total, spared)
	if total == 0 || spared["default"]*100 < total*70 {
		t.Error("that is under 70%")
	}
}
