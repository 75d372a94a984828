package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/mcagent/mcagent/pkg/internal/executor"
)

const runtimeTimeout = 10 * time.Second

// runtimeSockets are where runtimes serve the CRI. RKE2 has that of k3s. containerd's is last, since a host may have it only for Docker.
var runtimeSockets = []string{
	"/run/crio/crio.sock", "/run/k3s/containerd/containerd.sock", "/run/k0s/containerd.sock",
	"/run/k3s/cri-dockerd/cri-dockerd.sock", "/run/cri-dockerd.sock", "/run/containerd/containerd.sock",
}

var errNoSocket = errors.New("the container runtime has no CRI socket in a usual place")

// runtimeStatus says what is wrong with the container runtime, and with its pod network.
type runtimeStatus struct{ runtime, network error }

// failure is the verdict after an update. A socket that has moved is left to the probe pod.
func (s runtimeStatus) failure(needsNetwork bool) error {
	switch {
	case s.runtime != nil && !errors.Is(s.runtime, errNoSocket):
		return fmt.Errorf("%w: %w", executor.ErrCannotRunPods, s.runtime)
	case s.network != nil && needsNetwork:
		return fmt.Errorf("%w: %w", executor.ErrCannotRunPods, s.network)
	}
	return nil
}

// askRuntime gives the status of the first runtime that is ready, or else of the first that has a socket.
func (a *Agent) askRuntime(ctx context.Context) runtimeStatus {
	first := runtimeStatus{runtime: errNoSocket}
	for _, socket := range runtimeSockets {
		path, err := a.engine.Host().Path(socket)
		if err != nil || !a.engine.Host().Exists(socket) {
			continue
		}
		var status runtimeStatus
		if conditions, err := runtimeConditions(ctx, path); err != nil {
			status.runtime = fmt.Errorf("the container runtime does not answer on its CRI socket %s: %w", socket, err)
		} else if status = statusFrom(conditions); status.runtime == nil {
			return status
		}
		if errors.Is(first.runtime, errNoSocket) {
			first = status
		}
	}
	return first
}

func runtimeConditions(ctx context.Context, socket string) ([]*cri.RuntimeCondition, error) {
	conn, err := grpc.NewClient("unix:"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, runtimeTimeout)
	defer cancel()
	answer, err := cri.NewRuntimeServiceClient(conn).Status(ctx, &cri.StatusRequest{})
	return answer.GetStatus().GetConditions(), err
}

func statusFrom(conditions []*cri.RuntimeCondition) (s runtimeStatus) {
	for _, c := range conditions {
		switch {
		case c.GetStatus():
		case c.GetType() == cri.RuntimeReady:
			s.runtime = fmt.Errorf("the container runtime is not ready: %s", c.GetMessage())
		case c.GetType() == cri.NetworkReady:
			s.network = fmt.Errorf("the pod network is not ready: %s", c.GetMessage())
		}
	}
	return s
}
