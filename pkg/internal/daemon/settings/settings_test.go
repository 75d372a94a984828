package settings

import (
	"reflect"
	"strings"
	"testing"
	"time"
)

func TestEmptyFileGivesTheDefaults(t *testing.T) {
	for _, text := range []string{"", "# nothing\n", "---\n", "\ufeffreboot: auto\r\n"} {
		if s, err := Parse([]byte(text)); err != nil || !reflect.DeepEqual(s, Default()) {
			t.Errorf("Parse(%q) = %+v, %v", text, s, err)
		}
	}
}

func TestUnsetFieldsKeepTheirDefaults(t *testing.T) {
	s, err := Parse([]byte("retry: {initial: 1s}\nblockers: [{command: [a]}]\nwindows: [{start: 22:00, end: 04:00}]\nmetrics: {listen: off}"))
	if err != nil {
		t.Fatal(err)
	}
	if s.Retry.Initial != time.Second || s.Retry.Max != 10*time.Minute || s.Blockers[0].Timeout != time.Minute ||
		len(s.Windows) != 1 || s.Metrics.Listen != Off {
		t.Errorf("got %+v", s)
	}
}

func TestEachSpellingOfYAMLGivesTheSameSettings(t *testing.T) {
	for text, plain := range map[string]string{
		"observeOnly: yes":                                                  "observeOnly: true",
		`{"reboot": "external"}`:                                            "reboot: external",
		"retry:\nlock:\nrecheck:":                                           "",
		"blockers:\n- # none\n- command: [a, ~]":                            "blockers: [{command: [a]}]",
		"blockers: [{command: [true, 010, 1.50]}]":                          "blockers: [{command: ['true', '010', '1.50']}]",
		"hooks: {drain: &d {command: [a]}, undrain: {<<: *d, timeout: 2s}}": "hooks: {drain: {command: [a]}, undrain: {command: [a], timeout: 2s}}",
	} {
		got, err := Parse([]byte(text))
		want, _ := Parse([]byte(plain))
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("Parse(%q) = %+v, %v; want %+v", text, got, err, want)
		}
	}
}

func TestBadSettingsNameThePlaceAndTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"reboot: auto\nwindow: []":                       `settings.yaml:2: window: unknown key; did you mean "windows"?`,
		"retry: {max: 600}":                              "settings.yaml:1: retry.max: expected a duration",
		"retry: {max: 0s}":                               "retry:",
		"reboot: never":                                  "reboot:",
		"observeOnly: maybe":                             "observeOnly: expected true or false",
		"blockers: [{command: 'secret -x'}]":             "expected a list",
		"blockers: [{timeout: 1s}]":                      "blockers[0].command",
		"hooks: {drain: [a]}":                            "hooks.drain: expected a mapping",
		"windows: [{start: '1', end: '02:00'}]":          "windows[0]: start",
		"lock: {url: 'secret.example'}":                  "lock.url",
		"lock: {url: 'http://a.example', group: 'a b'}":  "lock.group",
		"metrics: {listen: 8797}":                        "metrics.listen",
		"reboot: auto\n---\nwindows: [{start: '01:00'}]": "settings.yaml:3: there is more than one",
	} {
		_, err := Parse([]byte(text))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("Parse(%q) = %v, want %q", text, err, want)
		}
	}
}

func TestAVarWithNoValueIsMissing(t *testing.T) {
	s, err := Parse([]byte("vars:\n  port:\n  umask: 027\n"))
	if err != nil {
		t.Fatal(err)
	}
	if len(s.Vars) != 1 || s.Vars["umask"] != "027" {
		t.Errorf("the vars are %v", s.Vars)
	}
}
