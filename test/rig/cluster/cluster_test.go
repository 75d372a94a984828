package cluster

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/csv"
	"os"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/mcagent/mcagent/test/rig"
)

func TestAKubeconfigTrustsTheServerAndLogsInAsItsUser(t *testing.T) {
	c := &Cluster{t: t, dir: t.TempDir()}
	c.writeCredentials()
	client, err := clientcmd.BuildConfigFromFlags("", c.KubeconfigFor(c.tokens["n2"]))
	rig.Must(t, err)

	server, err := tls.LoadX509KeyPair(c.path("tls.crt"), c.path("tls.key"))
	rig.Must(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(client.CAData)
	// Tests reach the server by the kubeconfig's address, and pods by the service's.
	for _, address := range []string{strings.TrimPrefix(client.Host, "https://"), serviceIP} {
		_, err := server.Leaf.Verify(x509.VerifyOptions{DNSName: address, Roots: roots})
		rig.Must(t, err)
	}

	text, err := os.ReadFile(c.path("tokens.csv"))
	rig.Must(t, err)
	rows, err := csv.NewReader(strings.NewReader(string(text))).ReadAll()
	rig.Must(t, err)
	users := map[string]string{}
	for _, row := range rows {
		users[row[0]] = row[1] + " in " + row[3]
	}
	rig.Equal(t, "distinct tokens", len(users), 1+maxNodes)
	rig.Equal(t, "the node", users[client.BearerToken], "system:node:n2 in system:nodes")
	rig.Equal(t, "the administrator", users[c.tokens["admin"]], "admin in system:masters")
}
