package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/mcagent/mcagent/pkg/internal/daemon"
	"github.com/mcagent/mcagent/pkg/internal/display"
	"github.com/mcagent/mcagent/pkg/internal/executor"
	"github.com/mcagent/mcagent/pkg/internal/fleet/agent"
	"github.com/mcagent/mcagent/pkg/internal/fleet/certs"
	"github.com/mcagent/mcagent/pkg/internal/fleet/wire"
)

const (
	hostTLSDir     = "/etc/mcagent/tls"
	operatorTLSDir = "~/.config/mcagent/tls"
	callTimeout    = time.Minute
)

// serverFlags says how to reach a config server.
type serverFlags struct {
	address string
	tls     tlsFlags
}

// addServerForm gives cmd the flag --server, and run as its body when that is used.
func addServerForm(cmd *cobra.Command, usage, defaultTLS string, run func(*cobra.Command, *serverFlags) error) {
	f := new(serverFlags)
	cmd.Flags().StringVar(&f.address, "server", "", usage+" the config server at `host[:port]`")
	f.tls.add(cmd, defaultTLS)
	other := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("server") {
			return run(cmd, f)
		}
		// A command meant for a server must not act on this host or on a cluster.
		if other == nil || slices.ContainsFunc([]string{"tls", "plaintext", "name"}, cmd.Flags().Changed) {
			return usageError(cmd, errors.New("cannot tell which server is meant: give --server"))
		}
		return other(cmd, args)
	}
	for _, name := range []string{"cluster", "node-name", "kubeconfig"} {
		if cmd.Flags().Lookup(name) != nil {
			cmd.MarkFlagsMutuallyExclusive("server", name)
		}
	}
}

func (f *serverFlags) endpoint(defaultTLS string) (e certs.Endpoint, err error) {
	if e.Address, err = wire.Address(f.address); err == nil {
		e.TLS, err = f.tls.load(defaultTLS)
	}
	return e, err
}

// call makes one call as an operator.
func (f *serverFlags) call(ctx context.Context, do func(context.Context, grpc.ClientConnInterface) error) error {
	home, err := os.UserConfigDir()
	if err != nil && f.tls == (tlsFlags{}) {
		return fmt.Errorf("cannot find an operator's certificate: %w; name its directory with --tls", err)
	}
	e, err := f.endpoint(filepath.Join(home, "mcagent", "tls"))
	if err != nil {
		return err
	}
	conn, _, err := e.Dial()
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	switch err := do(ctx, conn); status.Code(err) {
	case codes.OK:
		return nil
	case codes.Unavailable, codes.DeadlineExceeded:
		return fmt.Errorf("cannot reach the server at %s: %w", e.Address, wire.Plain(err))
	default:
		return fmt.Errorf("the server at %s refused: %w", e.Address, wire.Plain(err))
	}
}

// addServerDaemon adds 'daemon --server'.
func (a *app) addServerDaemon(cmd *cobra.Command) {
	name := cmd.Flags().String("name", "", "with --plaintext, the `name` to give the server (default: the host name)")
	addServerForm(cmd, "follow", hostTLSDir, func(cmd *cobra.Command, f *serverFlags) (err error) {
		o := agent.Options{Name: *name}
		if o.Server, err = f.endpoint(filepath.Join(a.rootDir(), hostTLSDir)); err != nil {
			return err
		}
		if o.Name, err = plaintextName(o.Name, f.tls.plaintext); err != nil {
			return err
		}
		var cache *agent.DiskCache
		defer func() {
			if cache != nil {
				err = errors.Join(err, cache.Close())
			}
		}()
		return a.runDaemon(cmd, func(e *executor.Engine) (daemon.Mode, error) {
			var err error
			if cache, err = agent.OpenCache(e.Store().Path("server")); err != nil {
				return daemon.Mode{}, err
			}
			o.Cache = cache
			return agent.New(o).Mode(), nil
		})
	})
}

func plaintextName(name string, plaintext bool) (_ string, err error) {
	switch {
	case !plaintext && name != "":
		return "", errors.New("cannot use --name without --plaintext: a host's name comes from its certificate")
	case !plaintext:
		return "", nil
	case name == "":
		if name, err = os.Hostname(); err != nil {
			return "", fmt.Errorf("cannot tell this host's name: %w; give --name", err)
		}
	}
	return name, wire.CheckHostName(name)
}

// addServerOrder adds --server to a command that has --node or --pool, and whose
// name is a [wire.Verb].
func (a *app) addServerOrder(cmd *cobra.Command) {
	addServerForm(cmd, "give the order to", operatorTLSDir, func(cmd *cobra.Command, f *serverFlags) error {
		host, pool, err := orderedTo(cmd)
		if err != nil {
			return err
		}
		order := wire.Order{Verb: wire.Verb(cmd.Name()), Host: host, Pool: pool}
		if order.Host == "" && order.Pool == "" && order.Verb != wire.Resync || order.Host != "" && order.Pool != "" {
			return usageError(cmd, errors.New("give either --node or --pool"))
		}
		return f.call(cmd.Context(), func(ctx context.Context, conn grpc.ClientConnInterface) error {
			outcome, err := wire.Steer(ctx, conn, order)
			if err == nil {
				a.printOutcome(order, outcome)
			}
			return err
		})
	})
}

func (a *app) printOutcome(order wire.Order, outcome wire.Outcome) {
	done := map[wire.Verb]string{
		wire.Retry: "Asked for a retry of", wire.Skip: "Skipped", wire.Pause: "Paused",
		wire.Unpause: "Unpaused", wire.Resync: "Resynced", wire.Forget: "Forgot",
	}[order.Verb]
	subjects := strings.Join(outcome.Hosts, ", ")
	if order.Pool != "" && (order.Verb == wire.Pause || order.Verb == wire.Unpause) {
		subjects = strings.TrimSuffix("pool "+order.Pool+", "+subjects, ", ")
	}
	if subjects == "" {
		fmt.Fprintf(a.stdout, "There is no host to %s.\n", order.Verb)
	} else {
		fmt.Fprintf(a.stdout, "%s %s.\n", done, display.Escape(subjects))
	}
	if outcome.Note != "" {
		a.warn(outcome.Note)
	}
}

func (a *app) resyncCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "resync --server HOST",
		Short: "Let a restored server count on from the generations that its hosts have",
		Long: `After a server is restored from a backup, hosts that have a later generation
refuse it, and its status shows them as Ahead. This has the server count on from
their generations. Each then gets what the server's directory holds now, in its
turn, so bring the directory up to date first.`,
		Args: cobra.NoArgs,
	}
	cmd.Flags().String("node", "", "only the host of this `name`")
	cmd.Flags().String("pool", "", "only the hosts of the pool of this `name`")
	a.addServerOrder(cmd)
	return cmd
}

func (a *app) forgetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "forget --server HOST --node NAME",
		Short: "Drop a host that is gone for good from a server's fleet",
		Long: `A host that is not connected takes one of its pool's slots. This frees the slot
and drops the host from the status. If it connects again, it is back; to shut it
out, deny it in the inventory.`,
		Args: cobra.NoArgs,
	}
	cmd.Flags().String("node", "", "the host's `name`")
	_ = cmd.MarkFlagRequired("node")
	a.addServerOrder(cmd)
	return cmd
}
