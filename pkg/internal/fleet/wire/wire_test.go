package wire

import (
	"strings"
	"testing"
)

var sample = Manifest{FormatVersion: 1, Host: "web1", Generation: 7, Root: strings.Repeat("ab", 32), Retry: 2}

// The text is promised for good: hosts and servers of other versions read it.
const sampleText = `{"formatVersion":1,"host":"web1","generation":7,"root":"abababababababababababababababababababababababababababababababab","retry":2}`

func TestManifestText(t *testing.T) {
	if got := string(sample.Marshal()); got != sampleText {
		t.Errorf("got %s", got)
	}
	for _, c := range []struct{ old, new, want string }{
		{`"formatVersion":1`, `"formatVersion":2,"signature":""`, "upgrade it"},
		{`"formatVersion":1,`, ``, "no format version"},
		{`"generation":7`, `"generation":0`, "out of range"},
		{`"generation":7`, `"generation":9007199254740992`, "out of range"},
		{`"retry":2`, `"retry":-1`, "negative"},
		{`"retry":2`, `"force":true`, "unknown field"},
		{`"root":"ab`, `"root":"AB`, "not a SHA-256 digest"},
		{`web1`, `../web1`, "not a valid name"},
		{`}`, `}{}`, "data follows"},
	} {
		_, err := ParseManifest([]byte(strings.Replace(sampleText, c.old, c.new, 1)))
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %s: got %v, want %q", c.new, err, c.want)
		}
	}
}

func TestAManifestNeverLeadsBackwards(t *testing.T) {
	other := strings.Repeat("cd", 32)
	for _, c := range []struct {
		generation int64
		root       string
		ok         bool
	}{{8, other, true}, {8, sample.Root, true}, {7, sample.Root, true}, {7, other, false}, {6, sample.Root, false}} {
		if err := (Manifest{Generation: c.generation, Root: c.root}).Follows(sample); (err == nil) != c.ok {
			t.Errorf("generation %d with root %.2s after 7 with ab: %v", c.generation, c.root, err)
		}
	}
}

func TestAddress(t *testing.T) {
	for given, want := range map[string]string{
		"a.example": "a.example:7447", "a:1": "a:1", "::1": "[::1]:7447", "[::1]": "[::1]:7447", "[::1]:1": "[::1]:1",
		"": "", ":1": "", "a:": "", "https://a": "",
	} {
		if got, err := Address(given); got != want || (err != nil) != (want == "") {
			t.Errorf("%q: got %q, %v; want %q", given, got, err, want)
		}
	}
}

// FuzzManifest checks that whatever is accepted survives both of its spellings.
func FuzzManifest(f *testing.F) {
	f.Add(sampleText)
	f.Add(sample.Version())
	f.Add(`{"formatVersion":2}`)
	f.Fuzz(func(t *testing.T, text string) {
		if m, ok := ParseVersion("web1", text); ok && m.Version() != text {
			t.Errorf("version %q came back as %q", text, m.Version())
		}
		m, err := ParseManifest([]byte(text))
		if err != nil {
			return
		}
		if again, err := ParseManifest(m.Marshal()); err != nil || again != m {
			t.Errorf("%+v came back as %+v, %v", m, again, err)
		}
		if again, ok := ParseVersion(m.Host, m.Version()); !ok || again != m {
			t.Errorf("%+v came back from its version as %+v", m, again)
		}
	})
}
