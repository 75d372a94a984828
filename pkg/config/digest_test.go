package config_test

import (
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/pkg/config"
)

func TestRendersAndDigestsAreThoseOfTheRelease(t *testing.T) {
	for line := range strings.Lines(string(get(os.ReadFile("testdata/digests.txt"))(t))) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		want := strings.Fields(line)
		t.Run(want[3], func(t *testing.T) {
			c := get(get(config.Load(want[3:], config.LoadOptions{}))(t).Select())(t)
			r := get(c.Resolve(t.Context(), config.ResolveOptions{}))(t)
			yaml := get(c.YAML())(t)
			got := []string{r.Digest()[:16], config.ContentOf(yaml).Digest[:16], config.ContentOf(c.JSON()).Digest[:16]}
			if !slices.Equal(got, want[:3]) {
				t.Errorf("got %v, want %v; the render is:\n%s", got, want[:3], yaml)
			}
		})
	}
}

// notInTheDigest has the fields of Resolved that mean nothing to a host.
var notInTheDigest = []string{
	".Name", ".Pins", ".Origins", ".Warnings", ".Ignored", ".Blobs", ".Extended",
	// The digest of the contents stands for their size too.
	".Entries.Content.Size", ".Entries.Append.Size",
	// Only an offline plan sets these. Such a config cannot be applied, and Unknown is in its digest.
	".Entries.Content.Unfetched", ".Entries.Append.Unfetched",
}

// Two configs with one digest count as the same, so a field that Digest misses would never be applied.
func TestEachFieldOfResolvedIsInTheDigest(t *testing.T) {
	var r config.Resolved
	var visit func(name string, v reflect.Value)
	visit = func(name string, v reflect.Value) {
		if slices.Contains(notInTheDigest, name) {
			return
		}
		before := r.Digest()
		switch v.Kind() {
		case reflect.Struct:
			// A unit counts only once it has a state, so the name comes last.
			for _, field := range slices.Backward(reflect.VisibleFields(v.Type())) {
				visit(name+"."+field.Name, v.FieldByIndex(field.Index))
			}
			return
		case reflect.Pointer:
			v.Set(reflect.New(v.Type().Elem()))
			visit(name, v.Elem())
			return
		case reflect.Slice:
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
			visit(name, v.Index(0))
			return
		case reflect.Map:
			v.Set(reflect.MakeMap(v.Type()))
			v.SetMapIndex(reflect.Zero(v.Type().Key()), reflect.Zero(v.Type().Elem()))
		case reflect.String:
			v.SetString("a")
		case reflect.Bool:
			v.SetBool(true)
		default:
			v.Set(reflect.ValueOf(1).Convert(v.Type()))
		}
		if r.Digest() == before {
			t.Errorf("Resolved%s is neither in Digest nor in notInTheDigest", name)
		}
	}
	visit("", reflect.ValueOf(&r).Elem())
}
