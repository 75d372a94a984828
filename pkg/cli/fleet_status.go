package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/mcagent/mcagent/pkg/internal/display"
	"github.com/mcagent/mcagent/pkg/internal/fleet/wire"
	"github.com/mcagent/mcagent/pkg/internal/rollout"
)

// addServerStatus adds 'status --server'.
func (a *app) addServerStatus(cmd *cobra.Command) {
	addServerForm(cmd, "show the pools and hosts of", operatorTLSDir, func(cmd *cobra.Command, f *serverFlags) error {
		var fleet wire.Status
		err := f.call(cmd.Context(), func(ctx context.Context, conn grpc.ClientConnInterface) (err error) {
			fleet, err = wire.GetStatus(ctx, conn)
			return err
		})
		switch {
		case err != nil:
			return err
		case a.wantsJSON():
			return a.printJSON(fleet)
		}
		return a.printFleet(fleet)
	})
}

func (a *app) printFleet(fleet wire.Status) error {
	for _, w := range fleet.Warnings {
		a.warn(w)
	}
	problems := []string{fleet.Error}
	var pools, hosts [][]string
	for _, p := range fleet.Pools {
		pools = append(pools, []string{
			p.Name, cmp.Or(p.Config, "-"), fmt.Sprintf("%d/%d", p.Updated, p.Hosts),
			fmt.Sprintf("%d/%d", p.Unavailable, p.MaxUnavailable), poolProgress(p),
		})
		problems = append(problems, p.Error)
	}
	ahead := false
	for _, h := range fleet.Hosts {
		generation := strconv.FormatInt(h.Applied, 10)
		if h.Generation > h.Applied {
			generation += fmt.Sprintf(" -> %d", h.Generation)
		}
		hosts = append(hosts, []string{h.Name, cmp.Or(h.Pool, "-"), generation, string(h.State), hostNotes(h)})
		ahead = ahead || h.State == wire.Ahead
	}
	err := a.printTable([]string{"POOL", "CONFIG", "UPDATED", "UNAVAILABLE", "ROLLOUT"}, pools)
	if fmt.Fprintln(a.stdout); len(hosts) == 0 {
		fmt.Fprintln(a.stdout, "No host has connected yet.")
	} else {
		err = a.printTable([]string{"HOST", "POOL", "GENERATION", "STATE", "NOTES"}, hosts)
	}
	for _, problem := range slices.Compact(problems) {
		if problem != "" {
			fmt.Fprintf(a.stdout, "\nError: %s\n", display.EscapeLines(problem))
		}
	}
	if ahead {
		fmt.Fprintln(a.stdout, "\nSome hosts are ahead of the server. Bring its directory up to date, then run 'mcagent resync'.")
	}
	return err
}

func poolProgress(p wire.PoolStatus) string {
	switch rollout.Cause(p.WaitsFor) {
	case "":
		if p.Paused {
			return "done, paused"
		}
		return "done"
	case rollout.NodeFailed:
		return "halted by " + p.WaitsOn
	case rollout.NodeUpdating:
		return "updating " + p.WaitsOn
	case rollout.NodeDown:
		return "waiting for " + p.WaitsOn + " to connect"
	case rollout.NodePaused:
		return "waiting for " + p.WaitsOn + ", which is paused"
	case rollout.PoolPaused:
		return "paused"
	case rollout.NoTarget:
		return "waiting for a render"
	case rollout.Soaking:
		return "soaking the canaries"
	case rollout.ControlPlane:
		return "waiting for the control plane"
	}
	return strings.TrimSpace(p.WaitsFor + " " + p.WaitsOn)
}

func hostNotes(h wire.HostStatus) string {
	var notes []string
	note := func(holds bool, text string) {
		if holds {
			notes = append(notes, text)
		}
	}
	note(!h.Connected && h.LastSeen.IsZero(), "not connected")
	note(!h.Connected && !h.LastSeen.IsZero(), "not connected since "+h.LastSeen.Local().Format(time.DateTime))
	note(h.Paused, "paused")
	note(h.Skipped, "skipped")
	note(h.Phase != "", "phase "+h.Phase)
	note(h.Message != "", h.Message)
	note(h.Error != "", strings.Join(strings.Fields(h.Error), " "))
	return strings.Join(notes, "; ")
}
