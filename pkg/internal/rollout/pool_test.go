package rollout

import (
	"strings"
	"testing"

	"github.com/mcagent/mcagent/pkg/config"
)

func parsePool(text string) ([]*Pool, error) {
	return ParsePools([]config.Document{{File: "pool.yaml", Data: []byte(text)}})
}

func TestPoolOf(t *testing.T) {
	var pools []*Pool
	for _, name := range []string{"worker", "infra", "gpu", "master"} {
		p := poolWith(t, "nodeSelector: {matchExpressions: [{key: "+name+", operator: Exists}]}")
		p.Name = name
		pools = append(pools, p)
	}
	pools = append(pools, poolWith(t, "nodeSelector: {}"), poolWith(t, ""))
	for labels, want := range map[string]string{
		"other":            "",
		"worker":           "worker",
		"worker infra":     "infra",
		"infra gpu master": "master",
		"infra gpu":        "cannot choose between pools gpu and infra, which both select it",
	} {
		set := map[string]string{}
		for key := range strings.FieldsSeq(labels) {
			set[key] = ""
		}
		var got string
		if p, err := PoolOf(pools, set); err != nil {
			got = err.Error()
		} else if p != nil {
			got = p.Name
		}
		if got != want {
			t.Errorf("labels %q: got %q, want %q", labels, got, want)
		}
	}
}

func TestBadPoolNamesTheField(t *testing.T) {
	for spec, want := range map[string]string{
		"maxUnavailable: -1":   "spec.maxUnavailable",
		"maxUnavailable: 150%": "spec.maxUnavailable",
		"maxUnavailable: some": "spec.maxUnavailable",
		"canary: {count: -1}":  "spec.canary",
		"nodeSelector: {matchExpressions: [{key: a, operator: Near}]}": "spec.nodeSelector",
	} {
		_, err := parsePool("metadata: {name: p}\nspec: {" + spec + "}")
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error that names %s", spec, err, want)
		}
	}
}
