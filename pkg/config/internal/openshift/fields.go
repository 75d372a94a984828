package openshift

import (
	_ "embed"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcagent/mcagent/pkg/internal/document"
)

// fieldTable has a line for each field of the kubelet's KubeletConfiguration: its path, in
// which * is any element or key, and its type. A test makes it from the kubelet's own type,
// whose package would have each start of mcagent register Kubernetes' metrics.
//
//go:embed fields.txt
var fieldTable string

var fieldTypes = sync.OnceValue(func() map[string]string {
	types := map[string]string{"": "struct"}
	for line := range strings.Lines(fieldTable) {
		words := strings.Fields(line)
		types[words[0]] = words[1]
	}
	return types
})

// scalarTypes has the types of fieldTable that hold no other fields.
var scalarTypes = map[string]struct {
	accepts func(data []byte) bool
	want    string
}{
	"string":   {parses[string], "text; put quotes around a number"},
	"bool":     {parses[bool], "true or false, with no quotes"},
	"int32":    {parses[int32], "a whole number of 32 bits, with no quotes"},
	"int64":    {parses[int64], "a whole number, with no quotes"},
	"uint32":   {parses[uint32], "a whole number from 0, with no quotes"},
	"float64":  {parses[float64], "a number, with no quotes"},
	"duration": {parses[metav1.Duration], "a duration such as 30s or 10m"},
	"quantity": {parses[resource.Quantity], "a quantity such as 500Mi"},
	"time":     {parses[metav1.Time], "a time such as 2026-01-31T00:00:00Z"},
}

func parses[T any](data []byte) bool { return json.Unmarshal(data, new(T)) == nil }

// checkValue holds n against the field at a path. Unlike [document.Decode], it is as
// exact as the kubelet is about the case of a key and the quotes around a value.
func checkValue(r *document.Report, n *document.Node, path string) {
	kind := fieldTypes()[path]
	switch scalar, isScalar := scalarTypes[kind]; {
	case n.Kind == document.Null:
		r.Errorf(n, "the value is missing; to keep the node's own, leave the key out")
	case isScalar:
		if !scalar.accepts(n.JSON()) {
			r.Errorf(n, "expected %s", scalar.want)
		}
	case kind == "list" && n.Kind != document.List:
		r.Errorf(n, "expected a list, found %s", n.Kind)
	case kind != "list" && n.Kind != document.Map:
		r.Errorf(n, "expected a mapping, found %s", n.Kind)
	default:
		checkMembers(r, n, path)
	}
}

func checkMembers(r *document.Report, n *document.Node, path string) {
	types, seen := fieldTypes(), map[string]*document.Node{}
	for _, kid := range n.Kids {
		switch first := seen[kid.Key]; {
		case first != nil && n.Kind == document.Map:
			r.Errorf(kid, "the key is also on line %d", first.Line)
		case types[path] != "struct":
			checkValue(r, kid, path+".*")
		case strings.Contains(kid.Key, ".") || types[path+"."+kid.Key] == "":
			r.Errorf(kid, "the kubelet has no such setting%s", suggestField(path, kid.Key))
		default:
			checkValue(r, kid, path+"."+kid.Key)
		}
		seen[kid.Key] = kid
	}
}

func suggestField(parent, key string) string {
	for _, path := range slices.Sorted(maps.Keys(fieldTypes())) {
		name, ok := strings.CutPrefix(path, parent+".")
		if ok && !strings.Contains(name, ".") && (strings.EqualFold(name, key) || document.Resembles(key, name)) {
			return "; did you mean " + strconv.Quote(name) + "?"
		}
	}
	return ""
}
