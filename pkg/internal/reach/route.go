package reach

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"

	"github.com/mcagent/mcagent/pkg/internal/store"
)

// pingTimeout is short, since a gateway is one hop away, and one that ignores pings costs each update this much.
const pingTimeout = 300 * time.Millisecond

// network is what the checks of the route need of the kernel.
type network struct {
	// read gives a file below /proc.
	read func(name string) string
	ping func(netip.Addr) bool
}

func kernelNetwork(ctx context.Context) network {
	return network{readProc, func(to netip.Addr) bool { return ping(ctx, to) == nil }}
}

// route finds the default route. That of IPv6 counts only where IPv4 has none, so
// that a config may turn IPv6 off.
func (n network) route() *store.Route {
	for _, six := range []bool{false, true} {
		gateways := n.gateways(six)
		if len(gateways) == 0 {
			continue
		}
		if g := gateways[0]; g.IsValid() {
			if pings := n.ping(g); pings || n.resolved(g) {
				return &store.Route{IPv6: six, Gateway: g, Pings: pings}
			}
		}
		return &store.Route{IPv6: six}
	}
	return nil
}

// check accepts another gateway than before, and ARP's answer from one that never had to answer a ping.
func (n network) check(before store.Route) error {
	gateways := n.gateways(before.IPv6)
	if len(gateways) == 0 {
		return errors.New("it has lost its default route")
	}
	// The first route is the one that traffic takes.
	switch g := gateways[0]; {
	case !before.Gateway.IsValid() || !g.IsValid() || n.ping(g):
	case (!before.Pings || g != before.Gateway) && n.resolved(g):
	default:
		return fmt.Errorf("its gateway %s does not answer", g)
	}
	return nil
}

// gateways lists the gateways of the default routes, the best first. A route that leads
// straight onto a link has the zero address.
func (n network) gateways(six bool) (gateways []netip.Addr) {
	type route struct {
		gateway netip.Addr
		metric  int64
	}
	var routes []route
	add := func(gateway netip.Addr, hexFlags, metric string, base int) {
		flags, _ := strconv.ParseUint(hexFlags, 16, 32)
		r := route{}
		if r.metric, _ = strconv.ParseInt(metric, base, 64); flags&unix.RTF_GATEWAY != 0 && !gateway.IsUnspecified() {
			r.gateway = gateway
		}
		if flags&unix.RTF_UP != 0 && flags&unix.RTF_REJECT == 0 {
			routes = append(routes, r)
		}
	}
	table := "net/route"
	if six {
		table = "net/ipv6_route"
	}
	for line := range strings.Lines(n.read(table)) {
		switch f := strings.Fields(line); {
		case len(f) < 10:
		// The columns are the link, destination, gateway, flags, two counts, metric and mask. A blackhole has no link.
		case !six && f[0] != "*" && f[7] == "00000000":
			add(parseWords(f[2]), f[3], f[6], 10)
		// The columns are the destination and the source, each with its length, the gateway, metric, two counts, flags and link.
		case six && f[1] == "00":
			raw, _ := hex.DecodeString(f[4])
			gateway, _ := netip.AddrFromSlice(raw)
			if gateway.IsLinkLocalUnicast() {
				gateway = gateway.WithZone(f[9])
			}
			add(gateway, f[8], f[5], 16)
		}
	}
	slices.SortStableFunc(routes, func(a, b route) int { return int(a.metric - b.metric) })
	for _, r := range routes {
		gateways = append(gateways, r.gateway)
	}
	return gateways
}

// resolved reports whether ARP has an answer for an address. A ping makes the kernel ask.
func (n network) resolved(address netip.Addr) bool {
	const complete = 0x2
	for line := range strings.Lines(n.read("net/arp")) {
		if f := strings.Fields(line); len(f) > 2 && f[0] == address.String() {
			if flags, _ := strconv.ParseUint(f[2], 0, 32); flags&complete != 0 {
				return true
			}
		}
	}
	return false
}

func ping(ctx context.Context, to netip.Addr) error {
	protocol, request, reply := "ip4:1", icmp.Type(ipv4.ICMPTypeEcho), icmp.Type(ipv4.ICMPTypeEchoReply)
	if to.Is6() {
		protocol, request, reply = "ip6:58", ipv6.ICMPTypeEchoRequest, ipv6.ICMPTypeEchoReply
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	conn, err := net.DialIP(protocol, nil, &net.IPAddr{IP: to.AsSlice(), Zone: to.Zone()})
	if err != nil {
		return err
	}
	defer conn.Close()
	token := rand.Text()
	packet, err := (&icmp.Message{Type: request, Body: &icmp.Echo{ID: 1, Seq: 1, Data: []byte(token)}}).Marshal(nil)
	if err == nil {
		_, err = conn.Write(packet)
	}
	if err := errors.Join(err, conn.SetReadDeadline(time.Now().Add(pingTimeout))); err != nil {
		return err
	}
	for buffer := make([]byte, 1500); ; {
		// Unlike Read, ReadFrom takes the IP header off.
		n, _, err := conn.ReadFrom(buffer)
		if err != nil {
			return err
		}
		if m, err := icmp.ParseMessage(reply.Protocol(), buffer[:n]); err == nil && m.Type == reply {
			if echo, ok := m.Body.(*icmp.Echo); ok && string(echo.Data) == token {
				return nil
			}
		}
	}
}
