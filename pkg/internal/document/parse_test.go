package document

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

func utf16(t *testing.T, order unicode.Endianness, bom unicode.BOMPolicy, text string) string {
	t.Helper()
	data, err := unicode.UTF16(order, bom).NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestAFileAsPeopleSaveItReadsLikeACleanOne(t *testing.T) {
	const clean, want = "a: é\nb: [1, true]\n", `{"a":"é","b":[1,true]}`
	for name, text := range map[string]string{
		"clean":           clean,
		"byte-order mark": "\ufeff" + clean,
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16LE":        utf16(t, unicode.LittleEndian, unicode.UseBOM, clean),
		"UTF-16BE":        utf16(t, unicode.BigEndian, unicode.UseBOM, clean),
		"merged mapping":  "<<: {a: x, b: [1, true]}\na: é\n",
		"loose JSON":      "\ufeff// note\n{\"b\": [1, true,], /* note */ \"a\": \"\\u00e9\",}",
	} {
		if got := string(parseOne(t, text).JSON()); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestWhatIsNotTextIsAnErrorThatSaysSo(t *testing.T) {
	for text, place := range map[string]string{
		"a: b\nc: caf\xe9\n": "f:2",
		"\x1f\x8b\x08\x00":   "f:1",
		utf16(t, unicode.LittleEndian, unicode.IgnoreBOM, "a: b\n"): "f:1",
	} {
		if _, err := Parse("f", []byte(text)); err == nil || !strings.HasPrefix(err.Error(), place+": the file is not text in UTF-8") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestValuesAreCountedBeforeYAMLIsParsed(t *testing.T) {
	const limit = 100
	many := func(text string) string { return strings.Repeat(text, 2*limit) }
	for name, c := range map[string]struct {
		text string
		line int
	}{
		"flow list":            {"a: 1\nx: [" + many("1,") + "]", 2},
		"flow list of quotes":  {"x: &a [" + many(`"a",'b',`) + "]", 1},
		"block list":           {many("- a\n"), limit + 1},
		"block mapping":        {many("it's: a\n"), limit + 1},
		"after a block scalar": {"- a: |\n    text\n  b: [" + many("1,") + "]", 3},
		"block scalar":         {"a: |-\n\n" + many("  - [a, b]\n\n") + "b: 1\n", 0},
		"plain scalar":         {"a: data:," + many("[a,"), 0},
		"double quotes":        {`a: ["` + many(`\", `) + `"]`, 0},
		"single quotes":        {"a: ['" + many("it''s, ") + "']", 0},
		"comments":             {many("# - a: [b]\n"), 0},
	} {
		if got := lineOverValueLimit(c.text, limit); got != c.line {
			t.Errorf("%s: got line %d, want %d", name, got, c.line)
		}
	}
}

func TestIgnoredInputKeepsItsIDWhenItMoves(t *testing.T) {
	var r Report
	for _, file := range parseOne(t, "files:\n- stray: {a: 1, b: [2, 3]}\n- stray:\n- stray: 4\n").Get("files").Kids {
		r.Ignoref(file.Get("stray"), "unknown key")
	}
	want := []Ignored{
		{Problem{"f.yaml", 2, "files[0].stray", "unknown key"}, "key files[].stray", 3},
		{Problem{"f.yaml", 4, "files[2].stray", "unknown key"}, "key files[].stray", 1},
	}
	if diff := cmp.Diff(want, r.Ignored()); diff != "" || len(r.Warnings()) != 3 {
		t.Errorf("got the warnings %v, and %s", r.Warnings(), diff)
	}
}
