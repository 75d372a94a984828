package cli

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

func TestFlagsAndSettingsGiveTheHostItsValues(t *testing.T) {
	r, file := newTree(t), filepath.Join(t.TempDir(), "motd.bu")
	rig.Must(t, os.WriteFile(file, []byte(`{variant: mcagent, version: 1.0.0, hosts: {matchLabels: {site: fra}},
		storage: {files: [{path: /etc/motd, template: true, contents: {inline: "{{ .name }} {{ .vars.ip }}"}}]}}`), 0o600))
	r.write("/etc/hostname", "web1\n")
	r.run(0, "validate", file)
	rig.Contains(t, r.run(1, "apply", "--label=site=fra", file).Stderr, "motd.bu:2", "no value for .vars.ip")
	rig.Contains(t, r.run(1, "apply", "--label=site", file).Stderr, "KEY=VALUE")

	r.run(0, "apply", "--label=site=fra", `--var=ip=a,"b"=c`, file)
	rig.Equal(t, "the file", r.read("/etc/motd"), `web1 a,"b"=c`)
	rig.Contains(t, r.run(1, "apply", file).Stderr, "cannot remove /etc/motd", "the label site")

	r.write("/etc/mcagent/settings.yaml", "{labels: {site: fra}, vars: {ip: 10.0.0.1}}")
	r.run(0, "apply", "--name=other", file)
	rig.Equal(t, "the file", r.read("/etc/motd"), "other 10.0.0.1")
	r.run(0, "apply", "--label=site=ams", file)
	rig.Equal(t, "the file on a host that is not selected", r.read("/etc/motd"), "")
}
