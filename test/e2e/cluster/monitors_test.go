//go:build e2e

package cluster

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/mcagent/mcagent/test/rig"
	"github.com/mcagent/mcagent/test/rig/cluster"
)

// rendered returns the documents of one of the chart's templates.
func rendered(t *testing.T, template, values string) []string {
	t.Helper()
	cmd := exec.Command(cluster.HelmProgram(t), "template", "mcagent", cluster.Chart(t), "--namespace=mcagent", "--show-only=templates/"+template, "--set="+values)
	return strings.Split(strings.TrimPrefix(rig.Capture(cmd).Output(t, "helm template"), "---\n"), "\n---\n")
}

func readText(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	rig.Must(t, err)
	return string(data)
}

func TestEachAlertFiresWhenItShould(t *testing.T) {
	const cases = "testdata/alerts_test.yaml"
	promtool, rules := rig.PrometheusTool(t, "promtool"), rig.MonitoringFile(t, "alerts.yaml")
	rig.Capture(exec.Command(promtool, "check", "rules", "--lint=all", "--lint-fatal", rules)).Output(t, "promtool check")
	rig.Capture(exec.Command(promtool, "test", "rules", cases)).Output(t, "promtool test")
	for _, alert := range regexp.MustCompile(`- alert: (\w+)`).FindAllStringSubmatch(readText(t, rules), -1) {
		rig.Contains(t, readText(t, cases), `{alertname="`+alert[1]+`"`)
	}
}

func TestTheChartHasTheShippedRulesAndDashboardAndOpensNoPortUnasked(t *testing.T) {
	documents := rendered(t, "monitors.yaml", "monitors.enabled=true,monitors.agents=false")
	// Helm sorts them by kind.
	rig.Equal(t, "objects", len(documents), 3)
	var found struct {
		Spec json.RawMessage
		Data map[string]string
	}
	rig.Must(t, yaml.Unmarshal([]byte(documents[2]), &found))
	rules, err := yaml.YAMLToJSON([]byte(readText(t, rig.MonitoringFile(t, "alerts.yaml"))))
	rig.Must(t, err)
	rig.Equal(t, "the rules", string(found.Spec), string(rules))
	rig.Must(t, yaml.Unmarshal([]byte(documents[0]), &found))
	rig.Equal(t, "the dashboard", strings.TrimSpace(found.Data["mcagent.json"]), strings.TrimSpace(readText(t, rig.MonitoringFile(t, "dashboard.json"))))

	for _, values := range []string{"monitors.enabled=false", "monitors.enabled=true,monitors.agents=false"} {
		rig.Contains(t, rendered(t, "agent.yaml", values)[0], "--listen=127.0.0.1:8797\n")
	}
}

// podMonitor has the fields that the chart sets.
type podMonitor struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta
	Spec     struct {
		Selector            metav1.LabelSelector
		PodMetricsEndpoints []struct {
			Port, Interval string
			Relabelings    []struct {
				Action, TargetLabel, Replacement string
				SourceLabels                     []string
			}
		}
	}
}

// job is the scrape config that Prometheus Operator would make of a PodMonitor.
func (m podMonitor) job(kubeconfig string) string {
	endpoint := m.Spec.PodMetricsEndpoints[0]
	keep := func(label, value string) string {
		return fmt.Sprintf("{action: keep, source_labels: [__meta_kubernetes_pod_%s], regex: %s}", regexp.MustCompile(`\W`).ReplaceAllString(label, "_"), value)
	}
	steps := []string{keep("container_port_name", endpoint.Port), "{source_labels: [__meta_kubernetes_pod_name], target_label: pod}"}
	for label, value := range m.Spec.Selector.MatchLabels {
		steps = append(steps, keep("label_"+label, value))
	}
	for _, r := range endpoint.Relabelings {
		step := fmt.Sprintf("action: %s, target_label: %s, source_labels: [%s]", r.Action, r.TargetLabel, strings.Join(r.SourceLabels, ", "))
		if r.Replacement != "" {
			step += ", replacement: " + r.Replacement
		}
		steps = append(steps, "{"+step+"}")
	}
	return fmt.Sprintf("{job_name: podMonitor/%s, scrape_interval: %s, kubernetes_sd_configs: [{role: pod, kubeconfig_file: %q, namespaces: {names: [%s]}}], relabel_configs: [%s]}",
		m.Metadata.Name, endpoint.Interval, kubeconfig, m.Metadata.Namespace, strings.Join(steps, ", "))
}

// monitors has a real Prometheus find the pods as the chart's monitors say, and sees through it that settings take effect in a pod.
func (s *site) monitors() {
	const values = "monitors.enabled=true,monitors.interval=2s,monitors.rules=false,monitors.dashboard=false"
	// The cluster lacks the operator's kinds, so only the agents' part of these values is applied.
	var agents appsv1.DaemonSet
	rig.Must(s.t, yaml.Unmarshal([]byte(rendered(s.t, "agent.yaml", values)[0]), &agents))
	c := agents.Spec.Template.Spec.Containers[0]
	env, _ := json.Marshal(c.Env)
	ports, _ := json.Marshal(c.Ports)
	s.kubectl("patch", "--namespace=mcagent", "daemonset/mcagent-agent", "--type=json", fmt.Sprintf(`--patch=[
		{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": %q},
		{"op": "add", "path": "/spec/template/spec/containers/0/env", "value": %s},
		{"op": "add", "path": "/spec/template/spec/containers/0/ports", "value": %s}]`, c.Args[len(c.Args)-1], env, ports))
	var jobs []string
	for _, document := range rendered(s.t, "monitors.yaml", values) {
		var m podMonitor
		rig.Must(s.t, yaml.UnmarshalStrict([]byte(document), &m))
		jobs = append(jobs, m.job(s.Kubeconfig))
	}
	p := rig.StartPrometheus(s.t, s.Command, "127.0.0.1:9090", jobs...)
	s.kubectl("rollout", "status", "--namespace=mcagent", "daemonset/mcagent-agent", "--timeout=3m")
	p.Finds(`count(mcagent_state{job="mcagent-agent", state="Done", instance=~"n1|n2"} == 1) == 2`)
	p.Finds(`count(mcagent_controller_leader{job="mcagent-controller"}) == 2 and sum(mcagent_controller_leader) == 1 and sum(mcagent_pool_nodes{pool="worker"}) == 2`)

	const settingsFile = "/etc/mcagent/settings.yaml"
	s.declare(settingsFile, settings+"observeOnly: true\n")
	p.Finds("sum(mcagent_observe_only) == 2")
	s.retract(settingsFile)
	p.Finds("count(mcagent_observe_only == 0) == 2")
	s.converges()
	rig.Equal(s.t, "the host's own settings", s.nodes[0].ReadFile(settingsFile), settings)
}
