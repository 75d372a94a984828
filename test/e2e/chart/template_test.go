//go:build e2e

// Package chart tests the Helm chart with the real helm: what it renders, and what it
// does on an API server. What needs pods that run is in test/e2e/cluster.
package chart

import (
	"encoding/json"
	"errors"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/vincent-petithory/dataurl"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	k8syaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/mcagent/mcagent/test/rig"
	"github.com/mcagent/mcagent/test/rig/cluster"
)

func template(t *testing.T, values string) rig.Result {
	t.Helper()
	cmd := exec.Command(cluster.HelmProgram(t), "template", "mcagent", cluster.Chart(t), "--no-hooks", "--values=-")
	cmd.Stdin, cmd.Env = strings.NewReader(values), []string{"HOME=" + t.TempDir()}
	return rig.Capture(cmd)
}

// objects holds manifests by "KIND NAMESPACE/NAME".
type objects map[string]*unstructured.Unstructured

func parse(t *testing.T, text string) objects {
	t.Helper()
	all := objects{}
	for decoder := k8syaml.NewYAMLToJSONDecoder(strings.NewReader(text)); ; {
		o := &unstructured.Unstructured{}
		err := decoder.Decode(&o.Object)
		if errors.Is(err, io.EOF) {
			return all
		}
		rig.Must(t, err)
		if o.Object != nil {
			all[o.GetKind()+" "+o.GetNamespace()+"/"+o.GetName()] = o
		}
	}
}

func render(t *testing.T, values string) objects {
	t.Helper()
	return parse(t, template(t, values).Output(t, "helm template"))
}

// field returns a field of an object as JSON.
func (all objects) field(t *testing.T, object string, path ...string) string {
	t.Helper()
	if all[object] == nil {
		t.Fatalf("there is no %s", object)
	}
	value, _, err := unstructured.NestedFieldNoCopy(all[object].Object, path...)
	rig.Must(t, err)
	text, err := json.Marshal(value)
	rig.Must(t, err)
	return string(text)
}

func readFile(t *testing.T, path ...string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	rig.Must(t, err)
	return data
}

func TestTheDefaultValuesGiveThePlainManifests(t *testing.T) {
	var kustomization struct{ Resources []string }
	rig.Must(t, yaml.Unmarshal(readFile(t, cluster.Chart(t), "kustomization.yaml"), &kustomization))
	files, err := filepath.Glob(filepath.Join(cluster.Chart(t), "pools", "*"))
	rig.Must(t, err)
	for _, name := range kustomization.Resources {
		files = append(files, filepath.Join(cluster.Chart(t), name))
	}
	plain, chart := objects{}, render(t, "")
	for _, file := range files {
		maps.Copy(plain, parse(t, string(readFile(t, file))))
	}
	rig.Equal(t, "the objects", strings.Join(slices.Sorted(maps.Keys(chart)), "\n"), strings.Join(slices.Sorted(maps.Keys(plain)), "\n"))
	for name, o := range chart {
		if kind := o.GetKind(); kind == "CustomResourceDefinition" || kind == "Namespace" {
			rig.Equal(t, "what an uninstall does with "+name, o.GetAnnotations()["helm.sh/resource-policy"], "keep")
			o.SetAnnotations(nil)
		}
		rig.Equal(t, name, chart.field(t, name), plain.field(t, name))
	}
}

func TestValuesReachTheirObjects(t *testing.T) {
	all := render(t, `
image: {repository: example.org/mcagent, tag: "1.10", pullSecrets: [registry]}
agent: {resources: {requests: {memory: 1Gi}}, tolerations: [{key: gpu, operator: Exists}], priorityClassName: high, extraArgs: [--drain-force]}
controller: {replicas: 3, tolerations: [{key: infra, operator: Exists}]}
pools:
  worker: {maxUnavailable: 10%, nodeSelector: {matchLabels: {a: b}}}
  gpu: {nodeSelector: {matchLabels: {gpu: "true"}}, machineConfigSelector: {matchLabels: {for: gpu}}}`)
	for _, c := range []struct{ object, part string }{
		{"DaemonSet mcagent/mcagent-agent", `"image":"example.org/mcagent:1.10"`},
		{"DaemonSet mcagent/mcagent-agent", `"imagePullSecrets":[{"name":"registry"}]`},
		{"DaemonSet mcagent/mcagent-agent", `"requests":{"cpu":"10m","memory":"1Gi"}`},
		{"DaemonSet mcagent/mcagent-agent", `"tolerations":[{"key":"gpu","operator":"Exists"}]`},
		{"DaemonSet mcagent/mcagent-agent", `"priorityClassName":"high"`},
		{"DaemonSet mcagent/mcagent-agent", `,"--drain-force"]`},
		{"Deployment mcagent/mcagent-controller", `"image":"example.org/mcagent:1.10"`},
		{"Deployment mcagent/mcagent-controller", `"replicas":3`},
		{"Deployment mcagent/mcagent-controller", `},{"key":"infra","operator":"Exists"}]`},
		{"MachineConfigPool /worker", `/role":"worker"}},"maxUnavailable":"10%","nodeSelector":{"matchLabels":{"a":"b"}}}`},
		{"MachineConfigPool /gpu", `"gpu":"true"`},
	} {
		rig.Contains(t, all.field(t, c.object, "spec"), c.part)
	}
}

func TestValuesStayText(t *testing.T) {
	const text = `"{{ .Release.Name }}\n---\nkind: Secret # $(x) 'a' \"b\" é"`
	all := render(t, `{policy: {rules: [{paths: [/a], actions: [{run: [echo, `+text+`]}]}]}, settings: {vars: {a: `+text+`}}}`)
	rig.Contains(t, all.field(t, "Policy /mcagent", "spec"), text)
	var files []struct{ Contents struct{ Source string } }
	rig.Must(t, json.Unmarshal([]byte(all.field(t, "MachineConfig /10-mcagent-settings-worker", "spec", "config", "storage", "files")), &files))
	source, err := dataurl.DecodeString(files[0].Contents.Source)
	rig.Must(t, err)
	settings, err := yaml.YAMLToJSON(source.Data)
	rig.Must(t, err)
	rig.Equal(t, "the settings", string(settings), `{"vars":{"a":`+text+`}}`)
}

func TestAMistakeInTheValuesIsRefused(t *testing.T) {
	for values, part := range map[string]string{
		"imgae: {tag: a}":                                  "imgae",
		"image: {tag: 1.10}":                               "/image/tag",
		"agent: {resources: {request: {cpu: 1}}}":          "request",
		"controller: {tolerations: [{operater: Exists}]}":  "operater",
		"pools: {worker: {maxUnavaliable: 2}}":             "maxUnavaliable",
		"pools: {wroker: {maxUnavailable: 2}}":             "pools.wroker is not a default pool",
		"policy: {rules: [{path: [/a], actions: [none]}]}": "'path'",
		"settings: {retry: {first: 1s}}":                   "first",
	} {
		if r := template(t, values); r.Code == 0 || !strings.Contains(r.Stderr, part) {
			t.Errorf("%s: exit code %d, and %q", values, r.Code, r.Stderr)
		}
	}
}

// schema is the part of a JSON schema that names fields.
type schema struct {
	Ref                     string `json:"$ref"`
	Properties, Definitions map[string]schema
	Items                   *schema
}

func (s schema) fields(prefix string, definitions map[string]schema) (names []string) {
	if s.Ref != "" {
		s = definitions[filepath.Base(s.Ref)]
	}
	if s.Items != nil {
		return s.Items.fields(prefix, definitions)
	}
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		names = append(append(names, prefix+name), s.Properties[name].fields(prefix+name+".", definitions)...)
	}
	return names
}

func TestTheValuesKnowEachFieldOfAPool(t *testing.T) {
	var values schema
	rig.Must(t, json.Unmarshal(readFile(t, cluster.Chart(t), "values.schema.json"), &values))
	var versions []struct {
		Schema struct{ OpenAPIV3Schema schema }
	}
	crds := parse(t, string(readFile(t, cluster.Chart(t), "crds.yaml")))
	rig.Must(t, json.Unmarshal([]byte(crds.field(t, "CustomResourceDefinition /machineconfigpools.machineconfiguration.openshift.io", "spec", "versions")), &versions))
	spec := versions[0].Schema.OpenAPIV3Schema.Properties["spec"]
	// The controller sets the first, and the others have no effect.
	for _, name := range []string{"configuration", "pinnedImageSets", "osImageStream"} {
		delete(spec.Properties, name)
	}
	rig.Equal(t, "the fields", strings.Join(values.Definitions["pool"].fields("", values.Definitions), " "), strings.Join(spec.fields("", nil), " "))
}
