package rollout

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

type fataler interface{ Fatal(args ...any) }

func poolWith(t fataler, spec string) *Pool {
	pools, err := parsePool("metadata: {name: p}\nspec: {" + spec + "}")
	if err != nil {
		t.Fatal(err)
	}
	return pools[0]
}

// node reads "name current>desired flag...", where a lone config stands for both.
func node(text string) Node {
	words := strings.Fields(text)
	current, desired, moving := strings.Cut(words[1], ">")
	if !moving {
		desired = current
	}
	has := func(flag string) bool { return slices.Contains(words[2:], flag) }
	n := Node{
		Name: words[0], Current: current, Desired: desired, ControlPlane: has("cp"),
		Working: has("working"), Failed: has("failed"), Down: has("down"), Cordoned: has("cordoned"),
		ValuesChanged: has("values"), Joining: has("joining"), Controls: Controls{Paused: has("paused"), Skipped: has("skipped"), RetryWanted: has("retry")},
	}
	if has("fresh") {
		n.DoneAt, n.RetriedAt = epoch, epoch
	}
	for _, word := range words[2:] {
		if zone, ok := strings.CutPrefix(word, "zone"); ok {
			n.Zone = zone
		}
	}
	if has("young") {
		n.Created = epoch
	}
	return n
}

func describe(d Decision) string {
	var words []string
	for _, a := range d.Assign {
		words = append(words, a.Node+"="+a.Config)
	}
	for _, n := range d.Retry {
		words = append(words, "retry:"+n)
	}
	for _, n := range d.Admit {
		words = append(words, "admit:"+n)
	}
	words = append(words, string(d.Wait.Cause), d.Wait.Node)
	if !d.RecheckAt.IsZero() {
		words = append(words, "wake:"+d.RecheckAt.Sub(epoch).String())
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

func TestNext(t *testing.T) {
	const three, canary = "maxUnavailable: 3", "maxUnavailable: 3, canary: {count: 1, soak: 10m}"
	// The target is B, and the last complete render is A.
	for _, tt := range []struct{ name, spec, nodes, want string }{
		{"one at a time by default", "", "a A, b A", "a=B NodeUpdating a"},
		{"a percentage rounds down", "maxUnavailable: 50%", "a A, b A, c A, d A, e A", "a=B b=B NodeUpdating a"},
		{"a node that was never managed", "", "a >", "a=B NodeUpdating a"},
		{"complete", "", "a B, b B down", ""},
		{"an assignment takes the slot before the node answers", "", "a A>B, b A", "NodeUpdating a"},
		{"a deleted node has freed its slot", "", "b A", "b=B NodeUpdating b"},
		{"a failure halts with slots to spare", three, "a A>B failed, b A", "NodeFailed a"},
		{"a failed node's next attempt lifts no halt", three, "a A>B failed working, b A", "NodeFailed a"},
		{"a revert needs no slot", "", "a B>C failed, b B>C failed, c C, d B down", "a=B b=B NodeFailed a"},
		{"a new target goes to failed nodes within the budget", "", "a A>C failed, b A>C failed, c A", "a=B NodeFailed a"},
		{"a node under way is redirected", "", "a A>C working, b A", "a=B NodeUpdating a"},
		{"a skip lets the rollout pass", "", "a A>B failed skipped, b A", "b=B NodeUpdating b"},
		{"a paused pool", "paused: true", "a A, b A", "PoolPaused"},
		{"a paused node is passed over", "", "a A paused, b A", "b=B NodeUpdating b"},
		{"a paused node is waited for", "", "a A paused, b B", "NodePaused a"},
		{"a node that is down takes a slot", "", "a A down, b A", "NodeDown a"},
		{"a cordoned node is updated in its own slot", "", "a A, b A cordoned", "b=B NodeUpdating b"},
		{"a cordoned node keeps its slot", "", "a A, b B cordoned", "NodeCordoned b"},
		{"one zone at a time", three, "a A zone2, b A zone1, c A>B zone1 working", "b=B NodeUpdating b"},
		{"then the next zone", three, "a A zone3, b B zone1, c A zone2", "c=B NodeUpdating c"},
		{"a zone under way is not left for an earlier one", three, "a A zone1, b A>B zone2 working", "NodeUpdating b"},
		{"nodes in no zone go last", three, "a A, b A zone2", "b=B NodeUpdating b"},
		{"the oldest goes first", "", "a A young, b A", "b=B NodeUpdating b"},
		{"one of the control plane at a time", three, "a A cp, b A cp, c A", "a=B c=B NodeUpdating a"},
		{"the control plane waits for a member that is down", three, "a A cp cordoned, b B cp down, c A cp", "NodeDown b"},
		{"the control plane waits for a member that is cordoned", three, "a B cp cordoned, b A cp", "NodeCordoned a"},
		{"canaries go first", canary, "a A, b A", "a=B NodeUpdating a"},
		{"canaries soak", canary, "a B fresh, b A, c A", "Soaking wake:10m0s"},
		{"a soak time alone means one canary", "maxUnavailable: 3, canary: {soak: 1m}", "a A, b A", "a=B NodeUpdating a"},
		{"canaries keep to the budget", "canary: {count: 2}", "a A, b A, c A", "a=B NodeUpdating a"},
		{"the soak counts from the last canary", "canary: {count: 2, soak: 1m}", "a B, b B fresh, c A", "Soaking wake:1m0s"},
		{"a new node is spared a config on trial", canary, "a B fresh, b A, c > joining", "c=A NodeUpdating c wake:10m0s"},
		{"a canary that is down has not passed", canary, "a B down, b A", "NodeDown a"},
		{"the rest follow the canaries", canary, "a B, b A, c A", "b=B c=B NodeUpdating b"},
		{"a new node needs no slot", "", "a A>B working, b > joining down", "b=B NodeUpdating a"},
		{"a new node takes no slot", "", "a >B joining working, b A", "b=B NodeUpdating a"},
		{"a new node is spared a failed target", "", "a A>B failed, b > joining", "b=A NodeFailed a"},
		{"a configured node is admitted", "", "a B joining", "admit:a"},
		{"changed values keep to the budget", "", "a B, b B values, c B values", "b=B NodeUpdating b"},
		{"changed values wait in a paused pool", "paused: true", "a B values", "PoolPaused"},
		{"changed values go to a canary first", canary, "a B values, b B values", "a=B NodeUpdating a"},
		{"a mended value goes to the node that failed", "", "a A>B failed values, b A", "a=B NodeFailed a"},
		{"retries go one by one", three, "a A>B failed retry, b A>B failed retry", "retry:a NodeFailed a"},
		{"retries are spread out", three, "a A>B failed working fresh, b A>B failed retry", "NodeFailed a wake:2s"},
		{"retries keep to the budget", "", "a A>B failed working, b A>B failed retry", "NodeFailed a"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			in := Input{Pool: poolWith(t, tt.spec), Target: "B", Stable: "A", Now: epoch}
			for text := range strings.SplitSeq(tt.nodes, ",") {
				in.Nodes = append(in.Nodes, node(text))
			}
			if got := describe(Next(in)); got != tt.want {
				t.Errorf("got %q, want %q", got, tt.want)
			}
		})
	}
}

func TestAnyHistoryKeepsTheBudgetAndConverges(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		budget := rapid.IntRange(1, 4).Draw(t, "budget")
		spec := fmt.Sprintf("maxUnavailable: %d, canary: {count: %d}", budget, rapid.IntRange(0, 3).Draw(t, "canaries"))
		in := Input{Pool: poolWith(t, spec), Target: "B", Now: epoch}
		for i := range rapid.IntRange(1, 12).Draw(t, "nodes") {
			in.Nodes = append(in.Nodes, Node{
				Name: fmt.Sprint(i), Current: "A", Desired: "A",
				Zone: rapid.SampledFrom([]string{"", "x", "y"}).Draw(t, "zone"), ControlPlane: rapid.Bool().Draw(t, "cp"),
			})
		}
		for range rapid.IntRange(0, 40).Draw(t, "steps") {
			step(t, &in, budget)
			n := &in.Nodes[rapid.IntRange(0, len(in.Nodes)-1).Draw(t, "node")]
			switch event := rapid.SampledFrom([]string{"done", "done", "fail", "A", "B", "C"}).Draw(t, "event"); {
			case len(event) == 1:
				in.Target = event
			case n.Working && event == "fail":
				n.Working, n.Failed = false, true
			case n.Working:
				n.Working, n.Failed, n.Current = false, false, n.Desired
			}
		}
		in.Target = "good"
		for rounds := 0; !step(t, &in, budget).Complete; rounds++ {
			if rounds > 2*len(in.Nodes) {
				t.Fatalf("no end to the rollout: %+v", in.Nodes)
			}
			for i := range in.Nodes {
				if n := &in.Nodes[i]; n.Working {
					n.Working, n.Failed, n.Current = false, false, n.Desired
				}
			}
		}
	})
}

// step carries out one decision, and checks what must hold after each.
func step(t *rapid.T, in *Input, budget int) Decision {
	d := Next(*in)
	shuffled := *in
	shuffled.Nodes = rapid.Permutation(in.Nodes).Draw(t, "order")
	if diff := cmp.Diff(d, Next(shuffled)); diff != "" {
		t.Fatalf("the order of the nodes matters:\n%s", diff)
	}
	for _, a := range d.Assign {
		n := &in.Nodes[slices.IndexFunc(in.Nodes, func(n Node) bool { return n.Name == a.Node })]
		if d.Counts.Degraded > 0 && !n.Unavailable() {
			t.Fatalf("node %s was started after a failure", n.Name)
		}
		n.Desired, n.Working = a.Config, true
	}
	out := slices.DeleteFunc(slices.Clone(in.Nodes), func(n Node) bool { return !n.Unavailable() })
	if len(out) > budget {
		t.Fatalf("%d nodes are unavailable, of %d allowed", len(out), budget)
	}
	if out = slices.DeleteFunc(out, func(n Node) bool { return !n.ControlPlane }); len(out) > 1 {
		t.Fatalf("%d control-plane nodes are unavailable", len(out))
	}
	return d
}
