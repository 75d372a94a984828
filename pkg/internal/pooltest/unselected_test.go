//go:build e2e

package pooltest

import (
	"testing"

	"github.com/mcagent/mcagent/pkg/internal/cluster"
	"github.com/mcagent/mcagent/test/rig"
)

func TestAFragmentThatNoPoolSelectsIsNoRemoval(t *testing.T) {
	inEachSite(t, func(t *testing.T, s *site) {
		const extraPath = "/etc/issue"
		base, extra := rig.Files{harmlessPath: "hello"}, rig.Files{extraPath: "extra"}
		all := rig.Files{harmlessPath: "hello", extraPath: "extra"}
		s.addPool("worker", "worker", "worker", "extra")
		s.declareFiles(base)
		s.declareFor("extra", "extra", extra)
		h := s.addHosts("a")[0]
		s.converges(all, h)
		// Each step leaves the fragment to no pool, is refused, and is then taken back.
		refused := func(takeBack func()) {
			t.Helper()
			s.shows("cannot remove " + extraPath)
			rig.Equal(t, extraPath, h.file(extraPath), "extra")
			takeBack()
			s.converges(all, h)
		}

		t.Log("The fragment loses its label.")
		s.declareFor("", "extra", extra)
		refused(func() { s.declareFor("extra", "extra", extra) })

		t.Log("The selector is narrowed, and the refusal outlasts a restart.")
		s.setPool("")
		s.shows("cannot remove " + extraPath)
		s.restart()
		refused(func() { s.addPool("worker", "worker", "worker", "extra") })

		t.Log("The host moves to a pool that has never had the fragment, while its own pool is refused.")
		s.addPool("web", "web", "worker")
		s.shows("rendered-web-")
		s.setPool("")
		s.shows("cannot remove " + extraPath)
		s.register("a", map[string]string{"role": "web"})
		s.shows("cannot remove " + extraPath + " from node a")
		refused(func() { s.addPool("web", "web", "worker", "extra") })

		t.Log("The pool is renamed, and the new one selects less.")
		s.addPool("web", "none", "worker")
		s.addPool("frontend", "web", "worker")
		s.shows("cannot remove " + extraPath + " from node a")
		s.remove("web")
		s.restart()
		s.shows("cannot remove " + extraPath + " from node a")
		rig.Equal(t, extraPath, h.file(extraPath), "extra")

		t.Log("To delete the fragment is to ask for the removal.")
		s.remove("extra")
		h.gets(rig.Files{harmlessPath: "hello", extraPath: ""})
	})
}

func TestTheFirstPoolRemovesNothingThatItDoesNotSelect(t *testing.T) {
	inEachSite(t, func(t *testing.T, s *site) {
		s.stop()
		s.remove("worker")
		old := rig.Files{"/etc/issue": "old"}
		s.declareFor("", "old", old)
		h := s.newHost("a")
		if k, ok := s.backend.(*kubernetes); ok {
			k.Kubectl(t, "annotate", "node", "a", cluster.DesiredConfig+"=old")
		} else {
			s.backend.(*fleet).state = t.TempDir() // This server has never had a pool.
		}
		s.start()
		h.start()
		h.gets(old)

		s.stop()
		s.setPool("")
		s.declareFiles(rig.Files{harmlessPath: "hello"})
		s.start()
		s.shows("cannot", "no pool", "old")
		rig.Equal(t, "the old file", h.file("/etc/issue"), "old")

		s.declareFor("worker", "old", old)
		s.converges(rig.Files{harmlessPath: "hello", "/etc/issue": "old"}, h)
	})
}
