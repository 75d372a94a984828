package kargs

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/mcagent/mcagent/pkg/config"
)

var split = config.SplitKernelArguments

// declare reads a line in which a leading "!" marks an argument that must be absent.
func declare(line string) config.OS {
	var os config.OS
	for _, arg := range split(line) {
		if absent, ok := strings.CutPrefix(arg, "!"); ok {
			os.AbsentKernelArguments = append(os.AbsentKernelArguments, absent)
		} else {
			os.KernelArguments = append(os.KernelArguments, arg)
		}
	}
	return os
}

func TestOverlay(t *testing.T) {
	const huge = "hugepagesz=1G hugepages=4 hugepagesz=2M hugepages=512"
	for name, c := range map[string]struct{ own, config, want string }{
		"order and repeats hold":     {"ro", huge + " a a", "ro " + huge + " a a"},
		"the host's is not repeated": {"ro quiet", "quiet a", "ro quiet a"},
		"order beats adoption":       {"quiet", "debug quiet", "quiet debug quiet"},
		"a count stays by its size":  {"hugepagesz=1G hugepages=1 hugepages=4", "hugepagesz=1G hugepages=4", "hugepagesz=1G hugepages=1 hugepages=4 hugepagesz=1G hugepages=4"},
		"each copy is removed":       {"a=1 ro a=1 a=2 a", "!a=1", "ro a=2 a"},
		"already gone":               {"ro", "!a", "ro"},
		"quoting makes no odds":      {`"a=b c" "d=e f"`, `a="b c" !d="e f"`, `"a=b c"`},
		"init's arguments stay last": {"ro -- a", "a", "ro a -- a"},
	} {
		if got := strings.Join(Overlay(split(c.own), declare(c.config)), " "); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestOwnKeepsOthersEdits(t *testing.T) {
	for name, c := range map[string]struct{ line, earlier, config, want string }{
		"added since":        {"ro a z", "ro", "a", "ro z"},
		"ours is gone":       {"ro", "ro", "a", "ro"},
		"our copy is gone":   {"quiet debug", "quiet", "debug quiet", "quiet"},
		"removed since":      {"ro a", "ro quiet", "a", "ro"},
		"put back by hand":   {"ro quiet", "quiet ro", "!quiet", "ro quiet"},
		"back in its place":  {"ro console=b z", "ro console=a console=b", "!console=a", "ro console=a console=b z"},
		"nothing remembered": {"ro a", "", "a", "ro"},
	} {
		if got := strings.Join(Own(split(c.line), split(c.earlier), declare(c.config)), " "); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestSatisfied(t *testing.T) {
	for _, c := range []struct {
		line, own, from, to string
		want                bool
	}{
		{"ro a b", "", "", "a b", true},
		{"ro a b z", "", "a", "a b", true},
		{"ro a", "", "a", "a b", false},
		{"ro a", "", "a", "a a", false},
		{"ro a a", "", "a a", "a", false},
		{"ro a b", "", "a b", "b a", false},
		{"ro a", "", "a", "", false},
		{"ro a", "ro a", "a", "", true},
		{"ro", "", "a", "", true},
		{"ro a", "", "", "!a", false},
		{"ro", "", "", "!a", true},
		{"ro", "ro a", "!a", "", false},
		{"ro", "ro", "!a", "", true},
		{`ro "a=b c"`, "", "", `a="b c"`, true},
		{"ro -- a", "", "", "a", false},
	} {
		if got := Satisfied(split(c.line), split(c.own), declare(c.from), declare(c.to)); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestCheck(t *testing.T) {
	for arg, want := range map[string]string{
		`a="b c"`: "", "x=$(id)": "", "y=a;b": "",
		"": "empty", `""`: "empty", "--": "hide", "a\nb": "ASCII", "a=“b”": "ASCII", `a="b`: "not closed", "a b": "space", "no": "must not exist",
	} {
		err := Check(config.OS{KernelArguments: []string{arg}, AbsentKernelArguments: []string{"no"}})
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", arg, err, want)
		}
	}
}

func TestConfigsLeaveNoTrace(t *testing.T) {
	args := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c=1", "c=2", `d="e f"`, "hugepagesz=1G", "hugepages=4"}), 0, 6)
	rapid.Check(t, func(t *rapid.T) {
		own := args.Draw(t, "own")
		os := config.OS{KernelArguments: args.Draw(t, "present")}
		os.AbsentKernelArguments = without(args.Draw(t, "absent"), os.KernelArguments)
		line := Overlay(own, os)
		if err := Holds(line, os); err != nil {
			t.Fatalf("%q: %v", line, err)
		}
		if !Satisfied(line, own, os, os) {
			t.Fatalf("%q does not satisfy its own config", line)
		}
		if got := Own(line, own, os); !slices.Equal(got, own) {
			t.Fatalf("%q goes back to %q", line, got)
		}
	})
}

func FuzzAcceptedArgumentsSurviveALine(f *testing.F) {
	f.Add(`ro "a=b c" -- x`, `a="b c" !ro y=a;b`)
	f.Add("a a", `"a" !"`)
	f.Fuzz(func(t *testing.T, host, declared string) {
		own, os := split(host), declare(declared)
		Satisfied(own, nil, os, config.OS{})
		if Check(os) != nil || strings.Count(host, `"`)%2 != 0 {
			return
		}
		line := split(strings.Join(Overlay(own, os), " "))
		if err := Holds(line, os); err != nil {
			t.Fatalf("%q: %v", line, err)
		}
	})
}
