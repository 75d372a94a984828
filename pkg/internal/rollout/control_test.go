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
		{Request{Verb: Retry, Node: "a"}, true, Controls{Skipped: true, Paused: true}, Controls{RetryWanted: true, Paused: true}},
		{Request{Verb: Retry, Node: "a"}, false, Controls{Skipped: true}, Controls{}},
		{Request{Verb: Retry, Pool: "p"}, false, Controls{Skipped: true}, Controls{Skipped: true}},
		{Request{Verb: Skip, Node: "a"}, false, Controls{}, Controls{Skipped: true}},
		{Request{Verb: Skip, Pool: "p"}, true, Controls{}, Controls{Skipped: true}},
		{Request{Verb: Skip, Pool: "p"}, false, Controls{}, Controls{}},
		{Request{Verb: Pause, Node: "a"}, false, Controls{}, Controls{Paused: true}},
		{Request{Verb: Pause, Pool: "p"}, true, Controls{}, Controls{}},
		{Request{Verb: Unpause, Node: "a"}, false, Controls{Paused: true, Skipped: true}, Controls{}},
		{Request{Verb: Unpause, Pool: "p"}, false, Controls{Paused: true}, Controls{Paused: true}},
	} {
		got := tt.before
		if applies := tt.request.Apply(&got, Node{Failed: tt.failed}); got != tt.want || applies != (tt.want != tt.before) {
			t.Errorf("%+v, failed=%t: got %+v and %t, want %+v", tt.request, tt.failed, got, applies, tt.want)
		}
	}
}

func TestOnlyAResyncMayNameNothing(t *testing.T) {
	for request, valid := range map[Request]bool{
		{Verb: Resync}: true, {Verb: Skip, Node: "a"}: true, {Verb: Skip, Pool: "p"}: true,
		{Verb: Skip}: false, {Verb: Resync, Node: "a", Pool: "p"}: false, {Verb: "dance", Node: "a"}: false,
	} {
		if err := request.Check(); (err == nil) != valid {
			t.Errorf("%+v: got %v", request, err)
		}
	}
}

// Servers and operators of different releases exchange these.
func TestRequestsAndResultsKeepTheirJSON(t *testing.T) {
	got, err := json.Marshal([]any{Request{Verb: Retry, Node: "a", Pool: "p"}, Result{Nodes: []string{"a"}, Note: "n"}})
	if want := `[{"verb":"retry","host":"a","pool":"p"},{"hosts":["a"],"note":"n"}]`; err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}
