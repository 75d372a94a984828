package rollout

import (
	"encoding/json"
	"testing"
)

func TestARequestChangesANodesControls(t *testing.T) {
	for _, tt := range []struct {
		request      Request
		failed       bool
		before, want Controls
	}{
		{Request{Retry, "a", ""}, true, Controls{Skipped: true, Paused: true}, Controls{RetryWanted: true, Paused: true}},
		{Request{Retry, "a", ""}, false, Controls{Skipped: true}, Controls{}},
		{Request{Retry, "", "p"}, false, Controls{Skipped: true}, Controls{Skipped: true}},
		{Request{Skip, "a", ""}, false, Controls{}, Controls{Skipped: true}},
		{Request{Skip, "", "p"}, true, Controls{}, Controls{Skipped: true}},
		{Request{Skip, "", "p"}, false, Controls{}, Controls{}},
		{Request{Pause, "a", ""}, false, Controls{}, Controls{Paused: true}},
		{Request{Pause, "", "p"}, true, Controls{}, Controls{}},
		{Request{Unpause, "a", ""}, false, Controls{Paused: true, Skipped: true}, Controls{}},
		{Request{Unpause, "", "p"}, false, Controls{Paused: true}, Controls{Paused: true}},
	} {
		got := tt.before
		if applies := tt.request.Apply(&got, Node{Failed: tt.failed}); got != tt.want || applies != (tt.want != tt.before) {
			t.Errorf("%+v, failed=%t: got %+v and %t, want %+v", tt.request, tt.failed, got, applies, tt.want)
		}
	}
}

func TestOnlyAResyncMayNameNothing(t *testing.T) {
	for request, valid := range map[Request]bool{
		{Resync, "", ""}: true, {Skip, "a", ""}: true, {Skip, "", "p"}: true,
		{Skip, "", ""}: false, {Resync, "a", "p"}: false, {"reboot", "a", ""}: false,
	} {
		if err := request.Check(); (err == nil) != valid {
			t.Errorf("%+v: got %v", request, err)
		}
	}
}

// Servers and operators of different releases exchange these.
func TestRequestsAndResultsKeepTheirJSON(t *testing.T) {
	got, err := json.Marshal([]any{Request{Retry, "a", "p"}, Result{[]string{"a"}, "n"}})
	if want := `[{"verb":"retry","host":"a","pool":"p"},{"hosts":["a"],"note":"n"}]`; err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}
