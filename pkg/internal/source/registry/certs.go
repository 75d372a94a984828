package registry

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"strings"
)

// transport connects to a registry as the host's own tools do, by containers-certs.d(5).
// They use the first of these directories that has one named for the registry.
func (s Secrets) transport(host string) (*http.Transport, error) {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true}
	if s.List == nil {
		return transport, nil
	}
	for _, top := range []string{"/etc/containers/certs.d", "/etc/docker/certs.d"} {
		dir := path.Join(top, host)
		entries, err := s.List(dir)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
			continue
		}
		if err == nil {
			transport.TLSClientConfig, err = s.tlsConfig(dir, entries)
		}
		return transport, err
	}
	return transport, nil
}

// tlsConfig trusts each NAME.crt beside the system's authorities, and offers each
// NAME.cert with its NAME.key as a client certificate.
func (s Secrets) tlsConfig(dir string, entries []fs.DirEntry) (*tls.Config, error) {
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	config := &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
	for _, entry := range entries {
		switch file := path.Join(dir, entry.Name()); path.Ext(file) {
		case ".crt":
			// The host's tools pass over a link that leads nowhere, and text that is no certificate.
			text, err := s.Read(file)
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
			roots.AppendCertsFromPEM(text)
		case ".cert":
			cert, certErr := s.Read(file)
			key, keyErr := s.Read(strings.TrimSuffix(file, ".cert") + ".key")
			if err := errors.Join(certErr, keyErr); err != nil {
				return nil, err
			}
			pair, err := tls.X509KeyPair(cert, key)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", file, err)
			}
			config.Certificates = append(config.Certificates, pair)
		}
	}
	return config, nil
}
