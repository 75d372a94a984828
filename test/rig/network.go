package rig

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// Gateway is a network's own address. Its machines get 10.99.0.11 and up, in
// the order they are made.
const Gateway = "10.99.0.1"

// Network is a bridge in a namespace of its own, where a test can run servers
// and clients for its machines to talk to.
type Network struct {
	// Name is the namespace's name, for ip netns.
	Name string

	t       testing.TB
	box     sandbox
	members atomic.Int32
}

// NewNetwork makes a network that lasts until the test ends.
func NewNetwork(t testing.TB) *Network {
	t.Helper()
	box := newSandbox(t)
	// A bridge without an address of its own changes it as ports come and go.
	Must(t, box.ip("link", "add", "br0", "address", "02:00:00:00:00:01", "type", "bridge"))
	Must(t, box.ip("addr", "add", Gateway+"/24", "dev", "br0"))
	Must(t, box.ip("link", "set", "br0", "up"))
	return &Network{Name: box.name(), t: t, box: box}
}

// join gives box an eth0 on the bridge, and returns its address.
func (n *Network) join(t testing.TB, box sandbox) string {
	t.Helper()
	ip := fmt.Sprintf("10.99.0.%d", 10+n.members.Add(1))
	Must(t, n.box.ip("link", "add", box.name(), "type", "veth", "peer", "name", "eth0", "netns", box.name()))
	Must(t, n.box.ip("link", "set", box.name(), "master", "br0", "up"))
	Must(t, box.ip("addr", "add", ip+"/24", "dev", "eth0"))
	Must(t, box.ip("link", "set", "eth0", "up"))
	return ip
}

// SetLink connects m to the network, or disconnects it.
func (n *Network) SetLink(m *Machine, up bool) {
	n.t.Helper()
	state := "down"
	if up {
		state = "up"
	}
	Must(n.t, n.box.ip("link", "set", m.box.name(), state))
}

// Command prepares a program of this machine to run in the network. It is
// killed if the test process dies.
func (n *Network) Command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command("nsenter", append([]string{"--net=" + n.box.netns(), "--", name}, args...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// Listen listens on a TCP port of [Gateway] until the test ends. Port 0 picks one.
func (n *Network) Listen(port int) net.Listener {
	n.t.Helper()
	var l net.Listener
	Must(n.t, n.inside(func() (err error) {
		l, err = net.Listen("tcp4", net.JoinHostPort(Gateway, strconv.Itoa(port)))
		return err
	}))
	n.t.Cleanup(func() { l.Close() })
	return l
}

// DialContext connects from inside the network. The host must be an IP address.
func (n *Network) DialContext(ctx context.Context, network, address string) (conn net.Conn, err error) {
	err = n.inside(func() (err error) {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// inside calls f on a thread that is in the namespace. The thread moves back
// afterwards: were it to end, each process that it had started would get its
// parent-death signal.
func (n *Network) inside(f func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	original, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return err
	}
	defer original.Close()
	namespace, err := os.Open(n.box.netns())
	if err != nil {
		return err
	}
	defer namespace.Close()
	if err := unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err != nil {
		return fmt.Errorf("cannot enter %s: %w", n.Name, err)
	}
	defer func() {
		if err := unix.Setns(int(original.Fd()), unix.CLONE_NEWNET); err != nil {
			panic(fmt.Sprintf("cannot leave %s: %v", n.Name, err))
		}
	}()
	return f()
}
