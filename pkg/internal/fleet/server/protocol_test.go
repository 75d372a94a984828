package server_test

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/fleet/certs"
	"github.com/mcagent/mcagent/pkg/internal/fleet/wire"
	"github.com/mcagent/mcagent/pkg/internal/rollout"
	"github.com/mcagent/mcagent/test/rig"
)

type (
	request  = discovery.DeltaDiscoveryRequest
	response = discovery.DeltaDiscoveryResponse
)

// peer is a host that speaks through the generated client alone.
type peer struct {
	t      testing.TB
	name   string
	conn   *grpc.ClientConn
	stream discovery.AggregatedDiscoveryService_DeltaAggregatedResourcesClient
	probes int
}

func (f *fleet) connect(name string) *peer {
	f.t.Helper()
	p := &peer{t: f.t, name: name, conn: f.dial(certs.Identity{Name: name})}
	ctx, cancel := context.WithTimeout(f.t.Context(), rig.Timeout)
	f.t.Cleanup(cancel)
	var err error
	p.stream, err = discovery.NewAggregatedDiscoveryServiceClient(p.conn).DeltaAggregatedResources(ctx)
	rig.Must(f.t, err)
	return p
}

func (p *peer) send(r *request) { rig.Must(p.t, p.stream.Send(r)) }

func (p *peer) receive() *response {
	p.t.Helper()
	r, err := p.stream.Recv()
	rig.Must(p.t, err)
	if r.GetNonce() == "" {
		p.t.Fatalf("a response has no nonce: %v", r)
	}
	return r
}

func (p *peer) subscribe(typeURL string, names ...string) *response {
	p.t.Helper()
	p.send(&request{TypeUrl: typeURL, ResourceNamesSubscribe: names})
	return p.receive()
}

// manifest reads past any word that there is none yet.
func (p *peer) manifest(r *response) (wire.Manifest, *response) {
	p.t.Helper()
	for len(r.GetResources()) == 0 {
		r = p.receive()
	}
	data, err := wire.Unwrap(wire.ManifestType, r.GetResources()[0].GetResource())
	rig.Must(p.t, err)
	m, err := wire.ParseManifest(data)
	rig.Must(p.t, err)
	return m, r
}

func (p *peer) join() (wire.Manifest, *response) {
	p.t.Helper()
	return p.manifest(p.subscribe(wire.ManifestType, p.name))
}

func (p *peer) applied(m wire.Manifest) {
	rig.Must(p.t, wire.SendReport(p.t.Context(), p.conn, wire.Report{Generation: m.Generation, Applied: m.Generation, State: wire.Applied}))
}

// quiet shows that nothing was on its way, by the answer to a later question.
func (p *peer) quiet() {
	p.t.Helper()
	p.probes++
	probe := fmt.Sprint("probe", p.probes)
	wantNames(p.t, p.subscribe(wire.BlobType, probe), "", probe)
}

func wantNames(t testing.TB, r *response, sent, removed string) {
	t.Helper()
	var names []string
	for _, resource := range r.GetResources() {
		names = append(names, resource.GetName())
	}
	rig.Equal(t, "sent, and removed", strings.Join(names, ",")+" "+strings.Join(r.GetRemovedResources(), ","), sent+" "+removed)
}

func digest(text string) string { return config.ContentOf([]byte(text)).Digest }

func simple(t *testing.T) (*fleet, *peer) {
	t.Helper()
	t.Parallel()
	f := newFleet(t, rig.Files{"a.bu": motd("one")}).start()
	return f, f.connect("h1")
}

func TestOnlyAChangedResourceIsSentAndWithANewVersion(t *testing.T) {
	f, p := simple(t)
	first, r1 := p.join()
	p.applied(first)
	wantNames(t, p.subscribe(wire.BlobType, digest("same")), "", digest("same"))
	f.write("a.bu", motd("two"))
	second, r2 := p.manifest(p.receive())
	rig.Equal(t, "the generation", second.Generation, 2)
	if r1.GetResources()[0].GetVersion() == r2.GetResources()[0].GetVersion() || r1.GetNonce() == r2.GetNonce() {
		t.Errorf("version or nonce is repeated: %v, %v", r1, r2)
	}
	p.quiet()
}

func TestAnACKIsNotAnApplyAndANACKHasItsReason(t *testing.T) {
	f, p := simple(t)
	m, r := p.join()
	p.send(&request{TypeUrl: wire.ManifestType}) // spontaneous, so no ACK
	p.send(&request{TypeUrl: wire.ManifestType, ResponseNonce: "stale"})
	p.quiet()
	f.shows("h1", wire.Assigned)
	p.send(&request{TypeUrl: wire.ManifestType, ResponseNonce: r.GetNonce()})
	f.shows("h1", wire.Fetching)
	p.applied(m)
	f.shows("h1", wire.Applied)

	f.write("a.bu", motd("two"))
	p.send(&request{TypeUrl: wire.ManifestType, ResponseNonce: p.receive().GetNonce(), ErrorDetail: status.New(codes.Internal, "no room").Proto()})
	rig.Contains(t, f.shows("h1", wire.Refused).Error, "no room")
	p.quiet()
}

func TestAFailureIsReportedHoweverLongItsError(t *testing.T) {
	f, p := simple(t)
	m, _ := p.join()
	rig.Must(t, wire.SendReport(t.Context(), p.conn, wire.Report{Generation: m.Generation, State: wire.Failed, Error: strings.Repeat("x", 5<<20)}))
	rig.Equal(t, "the error's length", len(f.shows("h1", wire.Failed).Error), 2000)
}

func TestSubscriptionsAreASetThatAnyRequestEdits(t *testing.T) {
	f, p := simple(t)
	m, _ := p.join()
	p.applied(m)
	p.send(&request{TypeUrl: wire.BlobType, ResponseNonce: "stale", ResourceNamesSubscribe: []string{digest("one")}})
	wantNames(t, p.receive(), digest("one"), "")
	wantNames(t, p.subscribe(wire.BlobType, digest("one")), digest("one"), "")
	p.send(&request{TypeUrl: wire.BlobType, ResourceNamesUnsubscribe: []string{"unknown"}})
	p.send(&request{TypeUrl: wire.ManifestType, ResponseNonce: "stale", ResourceNamesUnsubscribe: []string{"h1"}})
	p.quiet()

	// The blob is still subscribed to, so its removal comes. The new manifest does not.
	f.write("a.bu", motd("two"))
	wantNames(t, p.receive(), "", digest("one"))
	p.quiet()
}

func TestWhatDoesNotExistIsAnsweredAndComesWhenItDoes(t *testing.T) {
	f, p := simple(t)
	m, _ := p.join()
	p.applied(m)
	wantNames(t, p.subscribe("type.googleapis.com/unknown", "a"), "", "a")
	wantNames(t, p.subscribe(wire.BlobType, digest("two")), "", digest("two"))
	f.write("a.bu", motd("two"))
	wantNames(t, p.receive(), "h1", "")
	wantNames(t, p.receive(), digest("two"), "")
}

func TestAReconnectSendsOnlyWhatIsNotHeldEvenToANewServer(t *testing.T) {
	f, p := simple(t)
	m, _ := p.join()
	p.applied(m)
	// With nothing in its directory, the server still has each assignment.
	f.stop()
	f.remove("a.bu")
	p = f.start().connect("h1")
	p.send(&request{TypeUrl: wire.ManifestType, ResourceNamesSubscribe: []string{"h1"}, InitialResourceVersions: map[string]string{"h1": m.Version()}})
	wantNames(t, p.receive(), "", "")
	p.send(&request{
		TypeUrl: wire.BlobType, ResourceNamesSubscribe: []string{m.Root, digest("one")},
		InitialResourceVersions: map[string]string{m.Root: wire.BlobVersion},
	})
	wantNames(t, p.receive(), digest("one"), "")
}

// The protocol has a wildcard only for Envoy's listeners and clusters.
func TestThereIsNoWildcard(t *testing.T) {
	_, p := simple(t)
	p.join()
	wantNames(t, p.subscribe(wire.BlobType), "", "")
	wantNames(t, p.subscribe(wire.ManifestType, "*"), "", "*")
	p.quiet()
}

func TestOnlyTheFirstRequestOfATypeSaysWhatIsHeld(t *testing.T) {
	_, p := simple(t)
	m, _ := p.join()
	r := &request{TypeUrl: wire.BlobType, ResourceNamesSubscribe: []string{m.Root, digest("gone")},
		InitialResourceVersions: map[string]string{m.Root: wire.BlobVersion, digest("gone"): wire.BlobVersion}}
	p.send(r)
	wantNames(t, p.receive(), "", digest("gone"))
	p.send(r)
	wantNames(t, p.receive(), m.Root, digest("gone"))
}

func TestAStreamTakesAllTheSubscriptionsThatItPromises(t *testing.T) {
	_, p := simple(t)
	r := &request{TypeUrl: wire.BlobType, InitialResourceVersions: map[string]string{}}
	for i := range wire.MaxSubscriptions {
		name := digest(fmt.Sprint(i))
		r.ResourceNamesSubscribe, r.InitialResourceVersions[name] = append(r.ResourceNamesSubscribe, name), wire.BlobVersion
	}
	p.send(r)
	for answered := 0; answered < wire.MaxSubscriptions; {
		answered += len(p.receive().GetRemovedResources())
	}
	p.send(&request{TypeUrl: wire.BlobType, ResourceNamesSubscribe: []string{"one more"}})
	_, err := p.stream.Recv()
	rig.Equal(t, "the end of the stream", status.Code(err), codes.ResourceExhausted)
}

func TestAHostReadsOnlyItsOwnAndControlsNothing(t *testing.T) {
	t.Parallel()
	only := func(not, text string) string {
		return fmt.Sprintf(`{kind: MachineConfig, metadata: {name: %s, labels: {only: not-%s}},
			spec: {config: {ignition: {version: 3.2.0}, storage: {files: [{path: /a, contents: {source: "data:,%[1]s"}}]}}}}`, text, not)
	}
	f := newFleet(t, rig.Files{
		"web.yaml": pool("web", "web", "1"), "db.yaml": pool("db", "db", "1"), "a.yaml": only("db", "public"), "b.yaml": only("web", "secret"),
		"hosts.yaml": "{apiVersion: mcagent.io/v1, kind: Inventory, hosts: [{names: [web*], labels: {web: ''}}, {names: [db1], labels: {db: ''}}, {names: [web2], deny: true}]}",
	}).start()
	db, web := f.connect("db1"), f.connect("web1")
	theirs, _ := db.join()
	wantNames(t, db.subscribe(wire.BlobType, digest("secret")), digest("secret"), "")
	web.join()
	wantNames(t, web.subscribe(wire.BlobType, digest("public")), digest("public"), "")
	for _, name := range []string{digest("secret"), theirs.Root, "*"} {
		wantNames(t, web.subscribe(wire.BlobType, name), "", name)
	}
	wantNames(t, web.subscribe(wire.ManifestType, "db1"), "", "db1")

	_, err := wire.GetStatus(t.Context(), web.conn)
	rig.Equal(t, "a host's call for the status", status.Code(err), codes.PermissionDenied)
	_, err = wire.Control(t.Context(), web.conn, rollout.Request{Verb: rollout.Pause, Pool: "db"})
	rig.Equal(t, "a host's order", status.Code(err), codes.PermissionDenied)
	denied := f.connect("web2")
	denied.send(&request{TypeUrl: wire.ManifestType})
	_, err = denied.stream.Recv()
	rig.Equal(t, "a denied host's stream", status.Code(err), codes.PermissionDenied)
}

func TestOnlyTheFleetsAuthorityIsTrustedAndItCanBeReplaced(t *testing.T) {
	f, _ := simple(t)
	other := newFleet(t, nil)
	other.address = f.address
	if _, err := wire.GetStatus(t.Context(), other.dial(operator)); err == nil {
		t.Fatal("a stranger's server was trusted")
	}
	dir, err := other.authority.Client(operator, time.Hour)
	rig.Must(t, err)
	rig.Must(t, rig.Host("cp", filepath.Join(f.tls, certs.AuthorityFile), dir))
	trusting, err := certs.Load(dir)
	rig.Must(t, err)
	conn, _, err := certs.Endpoint{Address: f.address, TLS: trusting}.Dial()
	rig.Must(t, err)
	defer conn.Close()
	if _, err := wire.GetStatus(t.Context(), conn); err == nil {
		t.Fatal("a stranger was served")
	}

	rig.Must(t, rig.Host("cp", "-rT", other.tls, f.tls))
	_, err = wire.GetStatus(t.Context(), other.dial(operator))
	rig.Must(t, err)
}
