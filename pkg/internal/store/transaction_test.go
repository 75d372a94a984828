package store

import (
	"bufio"
	"compress/gzip"
	"encoding/json"
	"errors"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/test/rig"
)

func sealed(body string) []byte {
	return []byte(`{"format":1,"sha256":"` + checksum([]byte(body)) + `","state":` + body + `}`)
}

// The file has a transaction for each set of flags that the first release of
// format 1 saved, under crashes, faults and random histories. Never write it anew.
func TestEachTransactionOfFormatOneIsAcceptedAndSavedAsItWas(t *testing.T) {
	f, err := os.Open("testdata/transactions-format-1.jsonl.gz")
	rig.Must(t, err)
	defer f.Close()
	text, err := gzip.NewReader(f)
	rig.Must(t, err)
	states := map[TransactionState]bool{}
	for lines := bufio.NewScanner(text); lines.Scan(); {
		state, err := decodeState(sealed(`{"open":`+lines.Text()+`}`), "")
		if err != nil {
			t.Fatalf("%s: %v", lines.Text(), err)
		}
		again, err := json.Marshal(state.Open)
		rig.Must(t, err)
		rig.Equal(t, "the transaction", string(again), lines.Text())
		states[state.Open.State()] = true
	}
	rig.Equal(t, "the number of states", len(states), 9)
}

func TestAnInconsistentTransactionIsNeitherSavedNorLoaded(t *testing.T) {
	for _, flags := range []string{
		`"phase":"prepare"`,
		`"phase":"write","wrote":true`,
		`"phase":"wait","halted":true`,
		`"phase":"activate","written":true`,
		`"phase":"drain","written":true,"wrote":true`,
		`"phase":"wait","written":true,"reverting":true`,
		`"phase":"write","written":true,"wrote":true,"aborted":true`,
		`"phase":"os","written":true,"wrote":true,"ready":true`,
		`"phase":"activate","written":true,"wrote":true,"verified":true`,
		`"phase":"verify","written":true,"reverting":true,"onTrial":true`,
		`"phase":"drain","drained":true`,
	} {
		body, state := `{"open":{`+flags+`}}`, &State{}
		rig.Must(t, json.Unmarshal([]byte(body), state))
		_, err := decodeState(sealed(body), "")
		if saveErr := newStore(t).Save(state); !errors.Is(err, ErrInconsistent) || !errors.Is(saveErr, ErrInconsistent) {
			t.Errorf("%s: loading gives %v, and saving %v", flags, err, saveErr)
		}
	}
}

func TestTheTransitionsFollowTheDiagram(t *testing.T) {
	s := &State{}
	s.Open = s.Begin(Generation{}, "first", true, false)
	next := func() { s.Open.NextPhase() }
	boot := func(id string) func() { return func() { s.Open.NoticeBoot(Moment{BootID: id}) } }
	for i, step := range []struct {
		do            func()
		want          TransactionState
		canSupersede  bool
		goesBackwards bool
	}{
		{next, Pending, true, false},
		{func() { next(); s.Open.BeginWrite() }, Writing, false, false},
		{boot("too early"), Writing, false, false},
		{next, ChangingOS, false, false},
		{next, Activating, true, false},
		{func() { s.Open.AwaitReboot() }, AwaitingReboot, true, false},
		{func() { s.Open = s.Begin(Generation{}, "too early", true, false) }, TakingOver, true, false},
		{func() { next(); next(); s.Open.BeginWrite() }, Writing, false, false},
		{func() { next(); next(); s.Open.AwaitReboot(); s.Open.Trial = time.Minute }, AwaitingReboot, false, false},
		{boot("second"), Verifying, false, false},
		{func() { s.Open.BeginTrial(Moment{BootID: "second"}) }, OnTrial, false, false},
		{boot("third"), OnTrial, false, false},
		{func() { s.Open.Revert("it was not confirmed", false) }, Writing, false, true},
		{func() { next(); next(); next(); s.Open.Halt("a restart failed", "an operator") }, Activating, true, true},
		{func() { s.Open.Resume(false); next(); next() }, Finishing, false, true},
	} {
		step.do()
		rig.Must(t, s.Open.check())
		if got := s.Open; got.State() != step.want || got.CanBeSuperseded() != step.canSupersede || got.Reverting != step.goesBackwards {
			t.Fatalf("step %d leads to %s: %+v", i, got.State(), got)
		}
	}
}

// The fields must be exported for their JSON, so the compiler cannot see to this.
func TestOnlyTransitionsSetThePhaseAndTheFlags(t *testing.T) {
	var guarded []string
	for _, field := range reflect.VisibleFields(reflect.TypeFor[Transaction]()) {
		if field.Type.Kind() == reflect.Bool || field.Type == reflect.TypeFor[plan.Phase]() {
			guarded = append(guarded, field.Name)
		}
	}
	flag := regexp.MustCompile(`(^t|^open|\.txn|\.Open)\.(` + strings.Join(guarded, "|") + `)$`)
	paths, _ := filepath.Glob("../executor/*.go")
	rig.Equal(t, "the executor is found", len(paths) > 0, true)
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		rig.Must(t, err)
		for node := range ast.Preorder(file) {
			if assignment, ok := node.(*ast.AssignStmt); ok {
				for _, left := range assignment.Lhs {
					if name := types.ExprString(left); flag.MatchString(name) {
						t.Errorf("%s sets %s; add a transition to transition.go", path, name)
					}
				}
			}
		}
	}
}
