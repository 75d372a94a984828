package certs

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/mcagent/mcagent/test/rig"
)

func newAuthority(t *testing.T) *Authority {
	t.Helper()
	a, err := NewAuthority(t.TempDir())
	rig.Must(t, err)
	return a
}

// loader returns a function that loads what an Authority has just issued.
func loader(t *testing.T) func(dir string, err error) *Dir {
	return func(dir string, err error) *Dir {
		t.Helper()
		rig.Must(t, err)
		d, err := Load(dir)
		rig.Must(t, err)
		return d
	}
}

// handshake connects on loopback, and returns who the server takes the client for.
func handshake(t *testing.T, server, client *Dir, serverName string) (Identity, error) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Must(t, err)
	defer listener.Close()
	clientEnd, err := net.Dial("tcp", listener.Addr().String())
	rig.Must(t, err)
	defer clientEnd.Close()
	serverEnd, err := listener.Accept()
	rig.Must(t, err)
	defer serverEnd.Close()

	config, _ := client.client()
	config.ServerName = serverName
	go func() { _ = tls.Client(clientEnd, config).Handshake() }() // The server's side has the verdict.
	conn := tls.Server(serverEnd, server.Server())
	if err := conn.Handshake(); err != nil {
		return Identity{}, err
	}
	return IdentityOf(conn.ConnectionState().VerifiedChains[0][0]), nil
}

func TestAServerAdmitsOnlyValidClientsOfItsAuthority(t *testing.T) {
	a, load := newAuthority(t), loader(t)
	server := load(a.Server([]string{"config.example", "127.0.0.1"}, time.Hour))
	for _, id := range []Identity{{Name: "web1"}, {Name: "admin", Operator: true}} {
		got, err := handshake(t, server, load(a.Client(id, time.Hour)), "127.0.0.1")
		rig.Must(t, err)
		rig.Equal(t, "the identity", got, id)
	}
	foreign := load(newAuthority(t).Client(Identity{Name: "web1"}, time.Hour))
	rig.Must(t, os.WriteFile(filepath.Join(foreign.path, AuthorityFile), a.bundle, 0o600))
	for want, client := range map[string]*Dir{
		"unknown authority": foreign,
		"expired":           load(a.Client(Identity{Name: "old"}, -time.Hour)),
		"key usage":         server,
	} {
		_, err := handshake(t, server, client, "config.example")
		rig.Contains(t, fmt.Sprint(err), want)
	}
}

func TestARenewalIsPickedUpAndABrokenFileIsNot(t *testing.T) {
	a := newAuthority(t)
	d := loader(t)(a.Client(Identity{Name: "web1"}, time.Hour))
	first := d.Certificate()
	_, err := a.Client(Identity{Name: "web1"}, 2*time.Hour)
	rig.Must(t, err)
	renewed := d.Certificate()
	rig.Equal(t, "it lasts longer", renewed.NotAfter.After(first.NotAfter), true)
	rig.Must(t, os.WriteFile(filepath.Join(d.path, KeyFile), nil, 0o600))
	rig.Equal(t, "the last good one is kept", d.Certificate().Equal(renewed), true)
}

func TestAnAuthorityIsNeverReplacedAndItsKeysArePrivate(t *testing.T) {
	_, err := OpenAuthority(t.TempDir())
	rig.Equal(t, "an empty directory has none", errors.Is(err, ErrNoAuthority), true)
	a := newAuthority(t)
	dir, err := a.Client(Identity{Name: "web1"}, time.Hour)
	rig.Must(t, err)
	for _, key := range []string{filepath.Join(a.dir, authorityKeyFile), filepath.Join(dir, KeyFile)} {
		info, err := os.Stat(key)
		rig.Must(t, err)
		rig.Equal(t, "the mode of "+key, info.Mode(), 0o600)
	}
	rig.Must(t, os.Remove(filepath.Join(a.dir, authorityKeyFile)))
	_, err = NewAuthority(a.dir)
	rig.Contains(t, fmt.Sprint(err), "has one")
}

func TestBadNamesAreRefused(t *testing.T) {
	a := newAuthority(t)
	_, err := a.Client(Identity{Name: "../server"}, time.Hour)
	rig.Contains(t, fmt.Sprint(err), "not a valid name")
	_, err = a.Server([]string{"config.example:7447"}, time.Hour)
	rig.Contains(t, fmt.Sprint(err), "no port")
}
