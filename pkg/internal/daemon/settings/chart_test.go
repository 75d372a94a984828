package settings

import (
	"encoding/json"
	"os"
	"reflect"
	"strings"
	"testing"
)

// valuesSchema is the part of the chart's schema that names fields.
type valuesSchema struct {
	Properties, Definitions map[string]valuesSchema
}

func TestTheChartAcceptsEachSetting(t *testing.T) {
	data, err := os.ReadFile("../../../../templates/kubernetes/values.schema.json")
	if err != nil {
		t.Fatal(err)
	}
	var schema valuesSchema
	if err := json.Unmarshal(data, &schema); err != nil {
		t.Fatal(err)
	}
	for field := range reflect.TypeFor[Settings]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if _, known := schema.Definitions["settings"].Properties[name]; !known && name != "-" && name != "" {
			t.Errorf("values.schema.json lacks the setting %s", name)
		}
	}
}
