package template_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	standard "text/template"

	"github.com/mcagent/mcagent/pkg/config/internal/template"
)

var web1 = template.Values{
	Name:   "web1",
	Labels: map[string]string{"site": "fra", "example.io/rack": "7"},
	Vars:   map[string]string{"ip": "192.0.2.1", "peers": "a,b", "empty": "", "trick": "{{ .name }} it's", "lines": "a\nUser=root"},
}

func execute(text string) (string, error) {
	parsed, err := template.Parse(text)
	if err != nil {
		return "", err
	}
	return parsed.Execute(web1)
}

var likeGo = []string{
	`{{ "{%" }} if a %} printf "{%s}"`,
	"", "plain", "bind {{ .vars.ip }} # {{ .name }} in {{ .labels.site }}\r\n", "{{ .vars.trick }}", "a  {{- /* note */ -}}\n b",
	`{{ index .labels "example.io/rack" }} {{ (.vars).ip }} {{ "{{" }} {{ 7 }} {{ true }}`,
	`{{ if eq .labels.site "ams" "fra" }}eu{{ else }}other{{ end }}`,
	`{{ if .vars.empty }}a{{ else if not .vars.ip }}b{{ else }}c{{ end }}`,
	`{{ with .vars.ip }}{{ . }} of {{ $.name }}{{ end }}{{ with .vars.empty }}a{{ else }}{{ .name }}{{ end }}`,
	`{{ range $key, $v := .labels }}{{ $key }}={{ $v }}/{{ . }};{{ end }}{{ range $v := .labels }}{{ $v }}{{ end }}`,
	`{{ $a := "x" }}{{ if true }}{{ $a = "y" }}{{ end }}{{ $a }}{{ if true }}{{ $a := "z" }}{{ $a }}{{ end }}{{ $a }}`,
	`{{ or .vars.empty .name .vars.absent }} {{ and .vars.empty .vars.absent }}|{{ .name | and .vars.ip }} {{ len .labels }} {{ len .name }} {{ ne .name "a" }}`,
}

func TestItAgreesWithTheStandardLibrary(t *testing.T) {
	for _, text := range likeGo {
		var want strings.Builder
		data := map[string]any{"name": web1.Name, "labels": web1.Labels, "vars": web1.Vars}
		if err := standard.Must(standard.New("").Option("missingkey=error").Parse(text)).Execute(&want, data); err != nil {
			t.Fatal(err)
		}
		if got, err := execute(text); err != nil || got != want.String() {
			t.Errorf("%s gives %q, %v; want %q", text, got, err, want.String())
		}
	}
}

func TestFunctions(t *testing.T) {
	for text, want := range map[string]string{
		`{{ .vars.port | default 80 }} {{ default "x" .vars.empty }} {{ default "x" .name }}`:   "80 x web1",
		`{{ if and (hasKey .vars "port") .vars.port }}a{{ end }}{{ hasKey .vars "empty" }}`:     "true",
		`{{ range $i, $p := splitList "," .vars.peers }}{{ if $i }} {{ end }}{{ $p }}{{ end }}`: "a b",
		`{{ splitList "," .vars.peers | join ";" }} {{ index (splitList "." .vars.ip) 3 }}`:     "a;b 1",
		`{{ .name | upper }} {{ lower "A" }} {{ trim " a " }} {{ replace "." "-" .vars.ip }}`:   "WEB1 a a 192-0-2-1",
		`{{ contains "eb" .name }} {{ hasPrefix "db" .name }} {{ hasSuffix "1" .name }}`:        "true false true",
		`{{ quote .vars.lines }} {{ shellQuote .vars.trick }} {{ print .name ":" 80 }}`:         `"a\nUser=root" '{{ .name }} it'\''s' web1:80`,
	} {
		if got, err := execute(text); err != nil || got != want {
			t.Errorf("%s gives %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestAValueThatIsFalseTurnsNothingOn(t *testing.T) {
	for text, want := range map[string]string{
		`{{ if .vars.tls }}on{{ else }}off{{ end }}`:                     "off",
		`{{ if not .vars.tls }}off{{ end }}`:                             "off",
		`{{ if and .vars.tls .name }}on{{ else }}off{{ end }}`:           "off",
		`{{ if and .name .vars.tls }}on{{ else }}off{{ end }}`:           "off",
		`{{ if or .vars.tls false }}on{{ else }}off{{ end }}`:            "off",
		`{{ if .vars.tls | default true }}on{{ else }}off{{ end }}`:      "off",
		`{{ .vars.tls | default true }} {{ .vars.root | default "on" }}`: "False no",
		`{{ with .vars.tls }}{{ . }}{{ end }}`:                           "False",
		`{{ with .vars.root }}{{ . }}{{ end }}`:                          "no",
		`{{ if .vars.root }}on{{ end }}`:                                 `"no" could count as true or as false`,
		`{{ or .vars.root "yes" }}`:                                      `"no" could count as true or as false`,
	} {
		parsed, err := template.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		got, err := parsed.Execute(template.Values{Name: "web1", Vars: map[string]string{"tls": "False", "root": "no"}})
		if err == nil && got != want || err != nil && !strings.Contains(err.Error(), want+";") {
			t.Errorf("%s gives %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestErrorsNameTheLineAndTheCause(t *testing.T) {
	const each = `{{ range splitList "" "0123456789" }}`
	for text, want := range map[string]string{
		"a\n{{ if true }}\n{{ .vars.port }}{{ end }}": "line 3 of the template: the host has no value for .vars.port",
		`{{ index .labels "a/b" | upper }}`:           "no value for .labels.a/b",
		`{{ if .vars.port }}{{ end }}`:                "use hasKey",
		`{{ range .vars.port }}{{ end }}`:             "no value for .vars.port",
		`{{ default .vars.a .vars.b }}`:               "no value for .vars.a",
		"\n{{ if false }}{{ .var.ip }}{{ end }}":      "line 2 of the template: there is no .var;",
		`{{ if false }}{{ env "HOME" }}{{ end }}`:     `there is no function "env"`,
		"\n\n{{ .name ":                               "line 3 of the template: unclosed action",
		`{{ define "a" }}{{ end }}`:                   "not supported",
		`{{ template "a" }}`:                          "not supported",
		`{{ .vars }}`:                                 "expected text, found a mapping",
		`{{ with .name }}{{ .vars.ip }}{{ end }}`:     "the host is $",
		`{{ ip }}`:                     "as in .vars.ip,",
		"a\n{%- if tls %}b{% endif %}": "line 2 of the template: this is Jinja's",
		`{{ upper }}`:                  "cannot take 0 arguments",
		`{{ .name .name }}`:            "only a function",

		strings.Repeat(each, 7) + strings.Repeat("{{ end }}", 7):                             "its loops run more than",
		`{{ $a := "x" }}` + each + each + `{{ $a = print $a $a }}{{ end }}{{ end }}{{ $a }}`: "larger than the limit",
	} {
		if _, err := execute(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v; want %q", text, err, want)
		}
	}
}

func TestAValueAddsNoSettingToAUnit(t *testing.T) {
	for _, text := range []string{"Environment=A={{ .vars.lines }}", "{{ range .vars }}{{ . }}{{ end }}"} {
		parsed, err := template.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := parsed.ExecuteForUnit(web1); err == nil || !strings.Contains(err.Error(), ".vars.lines has a line break") {
			t.Errorf("%s gives %v", text, err)
		}
	}
}

func TestReads(t *testing.T) {
	for text, want := range map[string]string{
		`{{ .name }}{{ if false }}{{ .vars.a }}{{ end }}`:                        "name vars.a",
		`{{ index .labels "a/b" }}{{ hasKey $.vars "c" }}`:                       "labels.a/b vars.c",
		`{{ range .labels }}{{ . }}{{ $.vars.a }}{{ else }}{{ .name }}{{ end }}`: "labels name vars.a",
		`{{ index .vars .name }}`:                                                "name vars",
		`{{ with . }}{{ .vars.a }}{{ end }}`:                                     "labels name vars",
	} {
		parsed, err := template.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(slices.Sorted(maps.Keys(parsed.Reads)), " "); got != want {
			t.Errorf("%s reads %q; want %q", text, got, want)
		}
	}
}

// A template gives the same with only the values that it says it reads.
func FuzzReads(f *testing.F) {
	for _, text := range likeGo {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := template.Parse(text)
		if err != nil {
			return
		}
		want, wantErr := parsed.Execute(web1)
		got, err := parsed.Execute(web1.Only(parsed.Reads))
		if got != want || (err == nil) != (wantErr == nil) {
			t.Errorf("got %q, %v; want %q, %v", got, err, want, wantErr)
		}
	})
}
