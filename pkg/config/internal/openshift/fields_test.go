package openshift

import (
	"flag"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	kubelet "k8s.io/kubelet/config/v1beta1"
)

var update = flag.Bool("update", false, "write fields.txt anew")

// listFields writes a line for each field in t.
func listFields(t *testing.T, out *strings.Builder, path string, typ reflect.Type) {
	if typ.Kind() == reflect.Pointer {
		typ = typ.Elem()
	}
	kind, ok := map[string]string{
		"Duration": "duration", "TimeOrMetaDuration": "duration", "Quantity": "quantity", "QuantityValue": "quantity", "Time": "time",
	}[typ.Name()]
	if !ok {
		kind = strings.Replace(typ.Kind().String(), "slice", "list", 1)
	}
	if path != "" {
		out.WriteString(path + " " + kind + "\n")
	}
	switch kind {
	case "list", "map":
		listFields(t, out, path+".*", typ.Elem())
	case "struct":
		for _, field := range reflect.VisibleFields(typ) {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
				listFields(t, out, path+"."+name, field.Type)
			}
		}
	default:
		if scalarTypes[kind].accepts == nil {
			t.Errorf("%s has the type %s, which scalarTypes lacks", path, kind)
		}
	}
}

func TestTheTableHasTheKubeletsOwnFields(t *testing.T) {
	var want strings.Builder
	listFields(t, &want, "", reflect.TypeFor[kubelet.KubeletConfiguration]())
	if *update {
		if err := os.WriteFile("fields.txt", []byte(want.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if diff := cmp.Diff(want.String(), fieldTable); diff != "" {
		t.Errorf("fields.txt is out of date; run this test with -update:\n%s", diff)
	}
}
