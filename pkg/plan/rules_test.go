package plan_test

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/test/rig"
)

// ruleCase is one line of testdata/rules.txt, which gives its format.
type ruleCase struct{ line, path, contents, host, actions, validators string }

func ruleCases(t *testing.T) []ruleCase {
	t.Helper()
	data, err := os.ReadFile("testdata/rules.txt")
	rig.Must(t, err)
	var cases []ruleCase
	for line := range strings.Lines(string(data)) {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		columns := strings.Split(line, " |")
		for i := range columns {
			columns[i] = strings.TrimSpace(columns[i])
		}
		columns = append(columns, "", "", "")
		c := ruleCase{line: line, contents: "x", host: columns[1], actions: columns[2], validators: columns[3]}
		var quoted string
		if c.path, quoted, _ = strings.Cut(columns[0], " "); quoted != "" {
			c.contents, err = strconv.Unquote(quoted)
			rig.Must(t, err)
		}
		cases = append(cases, c)
	}
	return cases
}

func (c ruleCase) plan(t *testing.T) *plan.Plan {
	t.Helper()
	host := newMemoryHost()
	running := activeUnits{}
	for word := range strings.FieldsSeq(c.host) {
		switch file, text, isFile := strings.Cut(word, "="); {
		case isFile:
			host.writeFile(file, []byte(strings.ReplaceAll(text, "~", " ")+"\n"))
		case strings.HasSuffix(word, "!"):
			rig.Must(t, host.describeLine("programs", []string{strings.TrimSuffix(word, "!")}))
		default:
			running = append(running, word+".service")
			if prefix, _, isInstance := strings.Cut(word, "@"); isInstance {
				word = prefix + "@"
			}
			host.writeFile("/usr/lib/systemd/system/"+word+".service", []byte("[Service]\nExecStart=/bin/true\nExecReload=/bin/true\n"))
		}
	}
	host.state.Units = running
	p, err := plan.New(plan.Input{To: resolve(t, []string{file(c.path, c.contents)}), Facts: host.facts(true)})
	if err != nil {
		t.Fatalf("%s: %v", c.line, err)
	}
	return p
}

func TestBuiltinRules(t *testing.T) {
	for _, c := range ruleCases(t) {
		p := c.plan(t)
		var actions, validators []string
		for _, a := range p.Actions {
			actions = append(actions, strings.TrimSpace(string(a.Type)+" "+strings.TrimSuffix(a.Unit, ".service")+strings.Join(a.Command, " ")))
		}
		if slices.Contains(actions, "reboot") {
			actions = []string{"reboot"}
		}
		for _, v := range p.Validators {
			validators = append(validators, strings.Join(v.Command, " "))
		}
		if got, want := strings.Join(actions, ", ")+" | "+strings.Join(validators, ", "), c.actions+" | "+c.validators; got != want {
			t.Errorf("%s\n got %s\nwant %s", c.line, got, want)
		}
	}
}
