package controller

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/klog/v2"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/cluster"
)

// LeaseName is the Lease that the leader holds.
const LeaseName = "mcagent-controller"

// Options are a controller's settings.
type Options struct {
	// Namespace holds the Lease, and Lease is how long a silent leader keeps it.
	Namespace string
	Lease     time.Duration
	// Settle is how long a pool's fragments must be left alone before they are
	// rendered, so that one `kubectl apply` makes one rollout.
	Settle time.Duration
	// Resolve fetches remote sources and pins images.
	Resolve config.ResolveOptions
	// Metrics, unless nil, shows the pools while this controller leads.
	Metrics *Metrics
}

var errNotLeader = errors.New("another controller leads")

// Run stands for election, and controls the cluster while it leads, until ctx ends.
func Run(ctx context.Context, client *cluster.Client, opts Options) error {
	host, _ := os.Hostname()
	identity := host + "_" + strings.ToLower(rand.Text()[:8])
	leases := client.CoordinationV1().Leases(opts.Namespace)
	checkLeader := func(ctx context.Context) error {
		lease, err := leases.Get(ctx, LeaseName, metav1.GetOptions{})
		if err != nil {
			return fmt.Errorf("cannot read the leader's lease: %w", err)
		}
		if holder := lease.Spec.HolderIdentity; holder == nil || *holder != identity {
			return errNotLeader
		}
		return nil
	}
	// A Lease holds whole seconds. Rounded down, it could end before its holder knows.
	duration := (opts.Lease + time.Second - 1).Truncate(time.Second)
	for ctx.Err() == nil {
		// Each term has a new controller, since another leader may have changed anything.
		elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
			Lock: &resourcelock.LeaseLock{
				LeaseMeta:  metav1.ObjectMeta{Namespace: opts.Namespace, Name: LeaseName},
				Client:     client.CoordinationV1(),
				LockConfig: resourcelock.ResourceLockConfig{Identity: identity},
			},
			LeaseDuration: duration, RenewDeadline: duration * 2 / 3, RetryPeriod: duration * 2 / 15,
			ReleaseOnCancel: true,
			Callbacks: leaderelection.LeaderCallbacks{
				OnStartedLeading: func(ctx context.Context) { lead(ctx, client, opts, checkLeader) },
				OnStoppedLeading: func() { klog.InfoS("Not leading", "identity", identity) },
			},
		})
		if err != nil {
			return fmt.Errorf("cannot stand for election: %w", err)
		}
		elector.Run(ctx)
	}
	return nil
}
