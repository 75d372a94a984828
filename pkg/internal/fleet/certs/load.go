// Package certs holds a fleet's mutual TLS: who a certificate names, loading
// certificates as they change, and a small authority that issues them.
package certs

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"k8s.io/klog/v2"
)

// The files of a TLS directory, named as in a Kubernetes TLS secret.
const (
	AuthorityFile   = "ca.crt"
	CertificateFile = "tls.crt"
	KeyFile         = "tls.key"
)

// operators is the organization that makes a client an operator.
const operators = "mcagent:operators"

// Identity is who a client's certificate names.
type Identity struct {
	Name string
	// Operator is set for a person or a tool that controls the fleet. Any other
	// client is a host.
	Operator bool
}

// IdentityOf reads a certificate that has been verified.
func IdentityOf(c *x509.Certificate) Identity {
	id := Identity{Name: c.Subject.CommonName, Operator: slices.Contains(c.Subject.Organization, operators)}
	if id.Name == "" && len(c.DNSNames) > 0 {
		id.Name = c.DNSNames[0]
	}
	return id
}

// Dir is a TLS directory. It is read again for each new connection, and while
// its files are half replaced or broken, the last good ones are used.
type Dir struct {
	path string

	mu      sync.Mutex
	files   [3][]byte
	pair    tls.Certificate
	trusted *x509.CertPool
	lastErr string
}

// Load reads the TLS directory at path.
func Load(path string) (*Dir, error) {
	d := &Dir{path: path}
	if err := d.reloadLocked(); err != nil {
		return nil, fmt.Errorf("cannot load certificates from %s: %w", path, err)
	}
	return d, nil
}

func (d *Dir) reloadLocked() error {
	var files [3][]byte
	for i, name := range []string{AuthorityFile, CertificateFile, KeyFile} {
		var err error
		if files[i], err = os.ReadFile(filepath.Join(d.path, name)); err != nil {
			return err
		}
	}
	if d.trusted != nil && slices.EqualFunc(files[:], d.files[:], bytes.Equal) {
		return nil
	}
	trusted := x509.NewCertPool()
	if !trusted.AppendCertsFromPEM(files[0]) {
		return errors.New(AuthorityFile + " holds no certificate")
	}
	pair, err := tls.X509KeyPair(files[1], files[2])
	if err != nil {
		return fmt.Errorf("%s and %s: %w", CertificateFile, KeyFile, err)
	}
	d.files, d.pair, d.trusted = files, pair, trusted
	return nil
}

func (d *Dir) current() (tls.Certificate, *x509.CertPool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.reloadLocked(); err == nil {
		d.lastErr = ""
	} else if err.Error() != d.lastErr {
		d.lastErr = err.Error()
		klog.ErrorS(err, "Keeping the certificates that were loaded before", "dir", d.path)
	}
	return d.pair, d.trusted
}

// Path is where the directory is.
func (d *Dir) Path() string { return d.path }

// Certificate returns the directory's own certificate.
func (d *Dir) Certificate() *x509.Certificate {
	pair, _ := d.current()
	return pair.Leaf
}

// Server returns the settings of a server that admits only clients of its authority.
func (d *Dir) Server() *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13,
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
			pair, trusted := d.current()
			return &tls.Config{
				MinVersion:   tls.VersionTLS13,
				Certificates: []tls.Certificate{pair},
				ClientAuth:   tls.RequireAndVerifyClientCert,
				ClientCAs:    trusted,
				// Each connection shows its certificate to today's authority.
				SessionTicketsDisabled: true,
			}, nil
		},
	}
}

// client returns the settings for one connection to a server, and the certificate in them.
func (d *Dir) client() (*tls.Config, *x509.Certificate) {
	pair, trusted := d.current()
	return &tls.Config{
		MinVersion: tls.VersionTLS13,
		RootCAs:    trusted,
		// Sent even to a server that asks for another authority's, so that its error says so.
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil },
	}, pair.Leaf
}
