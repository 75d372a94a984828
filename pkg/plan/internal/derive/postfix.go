package derive

import (
	"path"
	"strings"

	"github.com/mcagent/mcagent/pkg/plan/internal/model"
	"github.com/mcagent/mcagent/pkg/policy"
)

// postfixTable matches a table that Postfix reads from an index, as in hash:/etc/postfix/virtual.
var postfixTable = lazyRegexp(`\b(hash|btree|lmdb|cdb|dbm):/etc/postfix/[\w./-]+`)

// derivePostfix rebuilds the index of a table that has changed, or that the settings newly name.
func derivePostfix(c *Context) {
	const config = "/etc/postfix/main.cf"
	// A setting goes on in the lines that begin with a space.
	read := func(text []byte, _ bool) string {
		return strings.NewReplacer("\n ", " ", "\n\t", " ", "${config_directory}", "/etc/postfix", "$config_directory", "/etc/postfix").Replace(string(text))
	}
	old, next := read(c.Old.Read(config)), read(c.Next.Read(config))
	for setting := range strings.Lines(next) {
		program := "postmap"
		if strings.HasPrefix(setting, "#") {
			continue
		} else if strings.HasPrefix(setting, "alias_") {
			program = "postalias"
		}
		for _, table := range postfixTable().FindAllString(setting, -1) {
			_, file, _ := strings.Cut(table, ":")
			stale := path.Clean(file) == c.Name || c.Name == config && !strings.Contains(old, setting)
			if stale && c.Next.Exists(file) && c.Installed(program) {
				c.Ask(model.Action{Type: policy.Run, Command: []string{program, table}, Lasting: true}, "")
			}
		}
	}
}
