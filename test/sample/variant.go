package sample

// NewKeys has a config for each key of the mcagent variant that the first release would misread.
var NewKeys = map[string]string{
	"packages":      variant("packages: [nginx]"),
	"hosts":         variant("hosts: {matchExpressions: [{key: site, operator: DoesNotExist}]}, storage: {files: [{path: /etc/a}]}"),
	"template":      variant("storage: {files: [{path: /etc/a, template: true, contents: {inline: '{{ .name }}'}}]}"),
	"unit template": variant("systemd: {units: [{name: a.service, template: true, contents: '# {{ .name }}'}]}"),
	"notify":        variant("storage: {files: [{path: /etc/a, notify: [reload: a.service]}]}"),
	"secret":        variant(`storage: {files: [{path: /etc/a, contents: {secret: {age: "age-encryption.org/v1\n"}}}]}`),
	"absent":        variant("storage: {absent: [/etc/a]}"),
	"state":         variant("systemd: {units: [{name: a.service, state: running}]}"),
}

func variant(keys string) string { return "{variant: mcagent, version: 1.0.0, " + keys + "}" }
