package store

import (
	"fmt"
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

func TestDeferredChangesAddUpUntilTheNextBoot(t *testing.T) {
	d := Deferred{}.With("first", []string{"b"}).With("first", nil).With("first", []string{"a", "b"})
	rig.Equal(t, "in the same boot", fmt.Sprint(d.Waiting("first")), "[a b]")
	rig.Equal(t, "after a boot", fmt.Sprint(d.Waiting("second")), "[]")
	rig.Equal(t, "with a later change", fmt.Sprint(d.With("second", []string{"c"}).Waiting("second")), "[c]")
	rig.Equal(t, "in an offline tree", fmt.Sprint(d.With("", []string{"c"}).Waiting("")), "[]")

	for i := range maxDeferred {
		d = d.With("first", []string{fmt.Sprint(i)})
	}
	rig.Equal(t, "what ends a long list", d.Waiting("first")[maxDeferred], "and more")
}
