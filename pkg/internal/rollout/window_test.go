package rollout

import (
	"strings"
	"testing"
	"time"

	"github.com/mcagent/mcagent/pkg/internal/daemon/window"
)

func TestAPoolSaysWhenItsWindowOpens(t *testing.T) {
	p, err := NewPool("web", Spec{Windows: []window.Spec{{Days: []string{"Sat"}, Start: "22:00", End: "04:00", Zone: "Europe/Berlin"}}})
	if err != nil {
		t.Fatal(err)
	}
	friday, opens := time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC), time.Date(2026, 1, 3, 21, 0, 0, 0, time.UTC)
	if got := p.WindowOpens(friday); p.WindowOpen(friday) || !p.WindowOpen(opens) || !got.Equal(opens) {
		t.Errorf("the window opens at %s, want %s", got, opens)
	}
}

func TestAPoolRefusesABadWindow(t *testing.T) {
	for want, spec := range map[string]window.Spec{
		"spec.windows[0]: start":           {Start: "25:00", End: "04:00"},
		`spec.windows[0]: zone: "Local" d`: {Start: "22:00", End: "04:00", Zone: "Local"},
	} {
		if _, err := NewPool("web", Spec{Windows: []window.Spec{spec}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
