package plan_test

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/aymanbagabas/go-udiff"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/pkg/policy"
)

var update = flag.Bool("update", false, "write the expected plans in testdata again")

// TestScenarios runs each file in testdata. testdata/README.md gives the format.
func TestScenarios(t *testing.T) {
	for _, file := range scenarioFiles(t) {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txtar"), func(t *testing.T) {
			archive, results := runScenario(t, file)
			for i, r := range results {
				if want := string(r.section.Data); want != r.text && !*update {
					t.Errorf("plan %d of %s differs; if that is meant, run with -update:\n%s",
						i+1, file, udiff.Unified("want", "got", want, r.text))
				}
				r.section.Data = []byte(r.text)
			}
			if *update {
				if err := os.WriteFile(file, txtar.Format(archive), 0o644); err != nil {
					t.Fatal(err)
				}
			}
		})
	}
}

func scenarioFiles(t *testing.T) []string {
	t.Helper()
	files, err := filepath.Glob("testdata/*.txtar")
	if err != nil || len(files) == 0 {
		t.Fatalf("found no scenarios: %v", err)
	}
	return files
}

// scenario is the state that the sections of one file build up, in order.
type scenario struct {
	// host is nil for an imagined host, which is exactly the old config.
	host   *memoryHost
	common []byte
	input  plan.Input
	// history has each config that the host has had, with its ledger.
	history []generation
}

type generation struct {
	config *config.Resolved
	ledger plan.Ledger
}

// rollBack makes the next plan a rollback to the host's config of some number, counted from 1.
func (s *scenario) rollBack(number string) error {
	n, err := strconv.Atoi(strings.TrimSpace(number))
	if err != nil || n < 1 || n > len(s.history) {
		return fmt.Errorf("the host has had no config %q", number)
	}
	s.input.To, s.input.RollbackTo = s.history[n-1].config, &s.history[n-1].ledger
	return nil
}

// result is what the planner gave for one "plan" section.
type result struct {
	section *txtar.File
	text    string
	policy  *policy.Policy
	// plan is nil if the planner refused.
	plan *plan.Plan
}

func runScenario(t *testing.T, file string) (*txtar.Archive, []result) {
	t.Helper()
	archive, err := txtar.ParseFile(file)
	if err != nil {
		t.Fatal(err)
	}
	var s scenario
	var results []result
	for i := range archive.Files {
		section := &archive.Files[i]
		if section.Name == "plan" {
			var r result
			r, err = s.plan()
			r.section = section
			results = append(results, r)
		} else {
			err = s.read(t, section.Name, section.Data)
		}
		if err != nil {
			t.Fatalf("%s: section %d (%s): %v", file, i+1, section.Name, err)
		}
	}
	if len(archive.Comment) == 0 || len(results) == 0 || archive.Files[len(archive.Files)-1].Name != "plan" {
		t.Fatalf("%s must begin with a sentence on why, and end with a plan", file)
	}
	return archive, results
}

// read takes in any section but "plan".
func (s *scenario) read(t *testing.T, name string, data []byte) (err error) {
	// Text after a colon is a note for the reader.
	name, _, _ = strings.Cut(name, ":")
	if s.host == nil && (name == "host" || strings.HasPrefix(name, "/")) {
		s.host = newMemoryHost()
	}
	switch {
	case name == "host":
		return s.host.describe(string(data))
	case strings.HasPrefix(name, "/"):
		s.host.writeFile(name, data)
	case name == "policy":
		s.input.Policy, err = readPolicy(data)
	case name == "options":
		return s.readOptions(string(data))
	case name == "rollback":
		return s.rollBack(string(data))
	case name == "release":
		file := strings.TrimSpace(string(data))
		_, err = s.host.state.Ledger.Release(s.input.From, file, file)
	case name == "common":
		s.common = data
	case name == "old":
		if s.input.To, err = s.resolve(t, data); err != nil {
			return err
		}
		return s.install()
	case name == "new":
		s.input.To, err = s.resolve(t, data)
	default:
		return errors.New("unknown section")
	}
	return err
}

// readPolicy takes the name of a built-in policy, or a whole policy document.
func readPolicy(data []byte) (*policy.Policy, error) {
	if words := strings.Fields(string(data)); len(words) == 1 {
		return policy.Builtin(words[0])
	}
	p, err := policy.Parse("site.yaml", data)
	if err != nil {
		return nil, err
	}
	return policy.Compose("", nil, []*policy.Policy{p})
}

func (s *scenario) readOptions(text string) error {
	s.input.Force, s.input.LeaveDrift = false, nil
	for option := range strings.FieldsSeq(text) {
		switch option {
		case "force":
			s.input.Force = true
		case "leave-drift":
			s.input.LeaveDrift = func(policy.Change) bool { return true }
		default:
			return fmt.Errorf("unknown option %q", option)
		}
	}
	return nil
}

func (s *scenario) resolve(t *testing.T, data []byte) (*config.Resolved, error) {
	var files []config.InputFile
	for i, text := range []string{string(s.common), string(data)} {
		if !strings.HasPrefix(text, "apiVersion:") && !strings.HasPrefix(text, "variant:") {
			text = "variant: fcos\nversion: 1.5.0\n" + text
		}
		files = append(files, config.InputFile{Name: fmt.Sprintf("%d.yaml", i), Data: []byte(text)})
	}
	// A misspelt key must not turn a scenario into one that shows nothing.
	in, err := config.Parse(files, config.LoadOptions{Strict: true})
	if err != nil {
		return nil, err
	}
	merged, err := in.Select()
	if err != nil {
		return nil, err
	}
	return merged.Resolve(t.Context(), config.ResolveOptions{})
}

// install puts the host on the old config.
func (s *scenario) install() error {
	if s.host == nil {
		s.input.From = s.input.To
		return nil
	}
	s.input.Facts = s.host.facts(s.input.From == nil)
	p, err := plan.New(s.input)
	if err != nil {
		return err
	}
	return s.advance(p)
}

// plan plans the new config. Unless that is refused, the host then has that config.
func (s *scenario) plan() (r result, err error) {
	if s.host != nil {
		s.input.Facts = s.host.facts(s.input.From == nil)
	} else if s.input.Facts, err = plan.Imagine(s.input.From); err != nil {
		return r, err
	}
	r.policy = cmp.Or(s.input.Policy, &policy.Policy{})
	if r.plan, err = plan.New(s.input); err != nil {
		r.text = describeRefusal(err)
		return r, nil
	}
	r.text = describePlan(r.plan)
	if s.host != nil {
		r.text += describeLedger(s.input.Facts.Ledger, r.plan.Ledger)
	}
	return r, s.advance(r.plan)
}

func (s *scenario) advance(p *plan.Plan) error {
	next := *s.input.To
	s.input.From, s.input.RollbackTo = &next, nil
	s.history = append(s.history, generation{s.input.To, p.Ledger})
	if s.host == nil {
		return nil
	}
	// The planner looks for the originals that the ledger names among the old config's blobs.
	next.Blobs = config.ChainBlobs(next.Blobs, s.host.blobs)
	if err := s.host.apply(p); err != nil || len(p.Mounts) == 0 {
		return err
	}
	// As the executor does once the mounts have changed.
	rest, err := plan.Diff(plan.Input{From: &next, To: &next, Facts: s.host.facts(false)})
	if err != nil {
		return err
	}
	return s.host.apply(&plan.Plan{Work: rest.Work, Ledger: rest.Ledger, Blobs: rest.Blobs})
}
