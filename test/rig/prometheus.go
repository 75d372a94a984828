package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// PrometheusTool returns the path of prometheus or promtool. They are unpacked from
// Debian 13's archives, since conda-forge has no promtool and installing starts a server.
func PrometheusTool(t testing.TB, name string) string {
	t.Helper()
	debs := Debs13(t, "prometheus", "promtool")
	dir := Cached(t, name, debs, func(dir string) error {
		return Host("sh", "-c", `dpkg-deb --extract "$1"_*.deb "$2"`, "sh", filepath.Join(debs, name), dir)
	})
	return filepath.Join(dir, "usr/bin", name)
}

// MonitoringFile returns the path of the shipped alerts.yaml or dashboard.json.
func MonitoringFile(t testing.TB, name string) string {
	t.Helper()
	return filepath.Join(Repo(t), "templates/kubernetes/files", name)
}

// Prometheus is a real one, with the shipped rules.
type Prometheus struct {
	t       testing.TB
	address string
	command func(string, ...string) *exec.Cmd
}

// StartPrometheus runs one until the test ends. command chooses its network, and
// jobs are the entries of scrape_configs, each as YAML on one line.
func StartPrometheus(t testing.TB, command func(string, ...string) *exec.Cmd, address string, jobs ...string) *Prometheus {
	t.Helper()
	dir := t.TempDir()
	config := fmt.Sprintf("global: {scrape_interval: 2s, evaluation_interval: 1s}\nrule_files: [%q]\nscrape_configs: [%s]\n",
		MonitoringFile(t, "alerts.yaml"), strings.Join(jobs, ", "))
	Must(t, os.WriteFile(dir+"/config.yaml", []byte(config), 0o600))
	cmd := command(PrometheusTool(t, "prometheus"), "--config.file="+dir+"/config.yaml", "--storage.tsdb.path="+dir+"/data", "--web.listen-address="+address, "--log.level=warn")
	cmd.Stderr = t.Output()
	Must(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	return &Prometheus{t: t, address: address, command: command}
}

// Finds waits until a query returns data, and returns that as text.
func (p *Prometheus) Finds(query string) (result string) {
	p.t.Helper()
	promtool := PrometheusTool(p.t, "promtool")
	Eventually(p.t, "data for "+query, func() error {
		r := Capture(p.command(promtool, "query", "instant", "http://"+p.address, query))
		if result = r.Stdout; r.Code != 0 || !strings.Contains(result, "=>") {
			return fmt.Errorf("%v", r)
		}
		return nil
	})
	return result
}
