package display_test

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/mcagent/mcagent/pkg/internal/display"
	"github.com/mcagent/mcagent/pkg/policy"
)

func TestEscape(t *testing.T) {
	for in, want := range map[string]string{
		"plain, Grüße, 日本, \ufffd": "plain, Grüße, 日本, \ufffd",
		"a\tb\nc\r\x7f":            `a\tb\nc\r\x7f`,
		"\x1b[0m\u009b":            `\x1b[0m\u009b`,
		"\u202e\u2028":             `\u202e\u2028`,
		"a\xffb":                   `a\xffb`,
	} {
		wantText(t, display.Escape(in), want)
	}
	wantText(t, display.EscapeLines("a\tb\nc\r"), "a\tb\nc\\r")
}

func TestJSONEscapesControlsAndKeepsTheValue(t *testing.T) {
	const value = "<a>\x7f\u009b\u202e\n"
	var b strings.Builder
	must(t, display.JSON(&b, []string{value}))
	wantText(t, b.String(), "[\n  "+`"<a>\u007f\u009b\u202e\n"`+"\n]\n")
	var back []string
	must(t, json.Unmarshal([]byte(b.String()), &back))
	wantText(t, back[0], value)
}

func TestCommandKeepsArgumentsApart(t *testing.T) {
	wantText(t, display.Command([]string{"sh", "-c", "a; b", "", "it's", "k=v"}), `sh -c 'a; b' '' 'it'\''s' k=v`)
}

func TestSize(t *testing.T) {
	for n, want := range map[int64]string{1: "1 byte", 1023: "1023 bytes", 1536: "1.5 KiB", 1 << 20: "1.0 MiB", 1 << 40: "1024.0 GiB"} {
		wantText(t, display.Size(n), want)
	}
}

func TestShortenCutsBetweenCharacters(t *testing.T) {
	short := display.Shorten(strings.Repeat("ü", 2000))
	if len(short) > 2000 || !utf8.ValidString(short) || !strings.HasSuffix(short, "ü...") {
		t.Errorf("got %d bytes that end in %q", len(short), short[len(short)-8:])
	}
	wantText(t, display.Shorten(short), short)
}

func TestOnlyATerminalGetsColour(t *testing.T) {
	wantText(t, display.PainterFor(&strings.Builder{}).Disruption(policy.DisruptionReboot), "reboot")
	wantText(t, display.Painter(true).Disruption(policy.DisruptionReboot), "\x1b[1;31mreboot\x1b[0m")
}
