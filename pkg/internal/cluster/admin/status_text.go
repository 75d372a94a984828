package admin

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/mcagent/mcagent/pkg/internal/cluster"
	"github.com/mcagent/mcagent/pkg/internal/display"
)

// maxRows is how many nodes are listed before those with nothing to say are left out.
const maxRows = 20

// page lays text out in columns, and escapes it.
type page struct{ *tabwriter.Writer }

func newPage(w io.Writer) page { return page{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)} }

func (p page) row(cells ...string) {
	for len(cells) > 0 && cells[len(cells)-1] == "" {
		cells = cells[:len(cells)-1]
	}
	for i, cell := range cells {
		cells[i] = display.Escape(cell)
	}
	_, _ = fmt.Fprintln(p, strings.Join(cells, "\t")) // Flush reports an error
}

// WriteText writes the status, with what blocks first.
func (s *Status) WriteText(w io.Writer) error {
	p := newPage(w)
	for _, b := range s.Blockers {
		b.write(p)
		p.row()
	}
	if len(s.Pools) == 0 {
		p.row("The cluster has no pool.")
	} else {
		if len(s.Blockers) == 0 {
			p.row("All pools are up to date.")
			p.row()
		}
		p.row("POOL", "UPDATED", "READY", "UNAVAILABLE", "DEGRADED", "CONFIG")
	}
	for _, pool := range s.Pools {
		config := cmp.Or(pool.Config, "none")
		if pool.Paused {
			config += " (paused)"
		}
		p.row(pool.Name, fmt.Sprintf("%d/%d", pool.Updated, pool.Machines), fmt.Sprint(pool.Ready), fmt.Sprint(pool.Unavailable), fmt.Sprint(pool.Degraded), config)
	}
	s.writeNodes(p)
	if len(s.Unmanaged) > 0 {
		p.row()
		p.row("UNMANAGED", "WHY")
	}
	for _, u := range s.Unmanaged {
		p.row(u.Name, u.Why)
	}
	if len(s.Unselected) > 0 {
		p.row()
		p.row("No pool selects " + strings.Join(s.Unselected, ", ") + ".")
	}
	return p.Flush()
}

func (b Blocker) write(p page) {
	if b.Pool == "" {
		p.row("In no pool: " + b.Summary)
	} else {
		p.row("Pool " + b.Pool + ": " + b.Summary)
	}
	for _, line := range [][2]string{{"Phase", b.Phase}, {"Cause", b.Cause}, {"Next", b.Next}} {
		if line[1] != "" {
			p.row("  "+line[0]+":", line[1])
		}
	}
	if b.Failed && b.Node != "" {
		p.row("  Or:", "mend or revert the config, or go on without the node: mcagent skip --node "+b.Node)
	}
}

func (s *Status) writeNodes(p page) {
	nodes := s.Nodes
	if len(nodes) > maxRows {
		nodes = slices.DeleteFunc(slices.Clone(nodes), func(n NodeStatus) bool { return n.State == cluster.Done || n.State == "Pending" })
	}
	if len(nodes) > 0 {
		p.row()
		p.row("NODE", "POOL", "STATE", "MESSAGE")
	}
	for _, n := range nodes {
		p.row(n.Name, cmp.Or(n.Pool, "-"), n.State, n.Message)
	}
	if left := len(s.Nodes) - len(nodes); left > 0 && len(nodes) > 0 {
		p.row(fmt.Sprintf("(and %d that are done or pending; -o json lists all)", left))
	}
}

// WriteChanges writes a line for each thing that differs from an earlier status.
func (s *Status) WriteChanges(w io.Writer, earlier *Status) error {
	p := newPage(w)
	before := make(map[string]NodeStatus, len(earlier.Nodes))
	for _, n := range earlier.Nodes {
		before[n.Name] = n
	}
	for _, n := range s.Nodes {
		if old := before[n.Name]; n.Message != old.Message && n.Message != "" {
			p.row("node " + n.Name + ": " + strings.TrimPrefix(n.Phase+": ", ": ") + n.Message)
		}
	}
	for _, b := range s.Blockers {
		same := func(old Blocker) bool { return old.Pool == b.Pool && old.Summary == b.Summary }
		if !b.Failed {
			b.Phase, b.Cause, b.Next = "", "", ""
		}
		if !slices.ContainsFunc(earlier.Blockers, same) {
			b.write(p)
		}
	}
	if s.State == cluster.Done {
		p.row("All pools are up to date.")
	}
	return p.Flush()
}
