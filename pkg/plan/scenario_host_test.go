package plan_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/plan"
	"github.com/mcagent/mcagent/pkg/policy"
)

// memoryHost is a scenario's host. It is in memory so that it can have any
// owners, and its own /proc, whoever runs the test.
type memoryHost struct {
	nodes map[string]plan.Node
	// blobs keeps the contents of every file that the host has ever had.
	blobs     config.MemBlobs
	lastInode uint64
	// directory maps a database and a name or an ID to the name service's answer.
	directory map[string]string
	owners    []plan.Owner
	readers   map[string][]plan.Reader
	// state holds all of the facts but Tree and First.
	state plan.Facts
}

// activeUnits stands for a running systemd.
type activeUnits []string

func (u activeUnits) Active() ([]string, error) { return slices.Sorted(slices.Values(u)), nil }

func newMemoryHost() *memoryHost {
	dir := plan.Node{Type: plan.Directory, Mode: 0o755}
	return &memoryHost{nodes: map[string]plan.Node{"/": dir, "/etc": dir}, blobs: config.MemBlobs{}}
}

func (h *memoryHost) facts(first bool) plan.Facts {
	facts := h.state
	facts.Tree, facts.First = h, first
	return facts
}

func (h *memoryHost) Inspect(file string) (plan.Node, error) { return h.nodes[file], nil }

// Stat leaves out what the Tree interface lets it, so that the planner cannot rely on that.
func (h *memoryHost) Stat(file string) (plan.Node, error) {
	node := h.nodes[file]
	node.Content.Digest, node.Xattrs = "", nil
	return node, nil
}

func (h *memoryHost) List(dir string) ([]string, error) {
	var names []string
	for file := range h.nodes {
		if file != "/" && path.Dir(file) == dir {
			names = append(names, path.Base(file))
		}
	}
	slices.Sort(names)
	return names, nil
}

func (h *memoryHost) Open(file string) (io.ReadCloser, error) {
	if h.nodes[file].Type != plan.File {
		return nil, &fs.PathError{Op: "open", Path: file, Err: fs.ErrNotExist}
	}
	return h.blobs.Open(h.nodes[file].Content.Digest)
}

func (h *memoryHost) ownerOf(file string) plan.Owner {
	for _, owner := range h.owners {
		if strings.HasPrefix(file+"/", owner.Path+"/") {
			return owner
		}
	}
	return plan.Owner{}
}

// put sets a path, and makes the parents that it lacks.
func (h *memoryHost) put(file string, node plan.Node) {
	if dir := path.Dir(file); h.nodes[dir].Type == plan.Absent {
		h.put(dir, plan.Node{Type: plan.Directory, Mode: 0o755})
	}
	h.lastInode++
	node.Inode = h.lastInode
	h.nodes[file] = node
}

// writeFile keeps the mode and owner of a file that is there.
func (h *memoryHost) writeFile(file string, data []byte) {
	node := h.nodes[file]
	if node.Type != plan.File {
		node = plan.Node{Type: plan.File, Mode: 0o644}
	}
	node.Content = h.blobs.Add(data)
	h.put(file, node)
}

// describe reads the lines of a "host" section.
func (h *memoryHost) describe(text string) error {
	for line := range strings.Lines(text) {
		if words := strings.Fields(line); len(words) > 0 {
			if err := h.describeLine(words[0], words[1:]); err != nil {
				return fmt.Errorf("%s: %w", strings.TrimSpace(line), err)
			}
		}
	}
	return nil
}

func (h *memoryHost) describeLine(verb string, args []string) error {
	switch verb {
	case "running":
		h.state.Units = activeUnits(args)
	case "failed":
		h.state.FailedUnits = func() ([]string, error) { return args, nil }
	case "user-running":
		h.state.Live.UserUnits = func(string) (active, failed []string, err error) { return slices.Sorted(slices.Values(args)), nil, nil }
	case "used":
		h.state.Live.UnitsUsing = func(dir string) ([]string, error) {
			if dir != args[0] {
				return nil, nil
			}
			return args[1:], nil
		}
	case "podman":
		h.state.Live.Podman = func(plan.PodmanObject) (plan.PodmanState, error) {
			state := plan.PodmanState{Created: "earlier", HoldsData: args[0] == "data", Containers: map[string]string{}}
			for _, container := range args[1:] {
				name, service, _ := strings.Cut(container, "=")
				state.Containers[name] = service
			}
			return state, nil
		}
	case "inside":
		h.state.OwnUnit = func() string { return args[0] }
	case "programs":
		for _, name := range args {
			if !path.IsAbs(name) {
				name = "/usr/bin/" + name
			}
			h.put(name, plan.Node{Type: plan.File, Mode: 0o755, Content: h.blobs.Add(nil)})
		}
	case "services":
		for _, name := range args {
			h.writeFile("/usr/lib/systemd/system/"+name, []byte("[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target\n"))
		}
	case "file":
		h.writeFile(args[0], []byte(strings.Join(args[1:], " ")+"\n"))
	case "directory":
		h.put(args[0], plan.Node{Type: plan.Directory, Mode: 0o755})
	case "mounted":
		h.put(args[0], plan.Node{Type: plan.Directory, Mode: 0o755, MountPoint: true})
	case "link":
		h.put(args[0], plan.Node{Type: plan.Symlink, Target: args[1]})
	case "socket":
		h.put(args[0], plan.Node{Type: plan.Special})
	case "remove":
		delete(h.nodes, args[0])
	case "access":
		node := h.nodes[args[0]]
		_, err := fmt.Sscanf(strings.Join(args[1:], " "), "%o %d:%d", &node.Mode, &node.UID, &node.GID)
		h.nodes[args[0]] = node
		return err
	case "backend":
		h.state.Boot.Backend = args[0]
	case "cmdline":
		h.state.Boot.Cmdline = args
	case "image":
		h.state.Boot.Images = args
	case "switched":
		h.state.Accounts.ServicesOf = func(user string) []string { return map[string][]string{args[0]: args[1:]}[user] }
	case "nss":
		if h.directory == nil {
			h.directory, h.state.Accounts.Lookup = map[string]string{}, func(database, key string) (string, error) { return h.directory[database+" "+key], nil }
		}
		fields := strings.Split(args[1], ":")
		h.directory[args[0]+" "+fields[0]], h.directory[args[0]+" "+fields[2]] = args[1], args[1]
	case "nss-down":
		clear(h.directory)
		h.state.Accounts.ConfirmAbsent = func(sources []string, _, _ string) (bool, error) {
			if slices.Contains(sources, "sss") {
				return false, errors.New("sss does not answer")
			}
			return true, nil
		}
	case "nss-up":
		h.state.Accounts.ConfirmAbsent = func([]string, string, string) (bool, error) { return true, nil }
	case "nss-unsure":
		h.state.Accounts.ConfirmAbsent = func([]string, string, string) (bool, error) { return false, nil }
	case "today":
		_, err := fmt.Sscan(args[0], &h.state.Accounts.Today)
		return err
	case "packaged":
		shipped := map[string]plan.Node{}
		for _, file := range args {
			shipped[strings.TrimPrefix(file, "changed:")] = h.nodes[file]
		}
		h.state.PackageLists = func(file string) bool { _, listed := shipped[file]; return listed }
		h.state.Package = func(file string) plan.PackageState {
			if node, ok := shipped[file]; !ok {
				return plan.PackageNone
			} else if node.Content != h.nodes[file].Content || node.Target != h.nodes[file].Target {
				return plan.PackageChanged
			}
			return plan.PackageIntact
		}
	case "package":
		h.owners = append(h.owners, plan.Owner{Package: args[0], Path: args[1], Services: args[2:], Programs: args[:1]})
		h.state.Owner = h.ownerOf
	case "seen":
		if h.readers == nil {
			h.readers = map[string][]plan.Reader{}
			h.state.Readers = func(file string) []plan.Reader { return h.readers[file] }
		}
		for _, file := range args[2:] {
			h.readers[file] = append(h.readers[file], plan.Reader{Unit: args[0], AtStart: args[1] == "at-start", Repeatedly: args[1] == "repeatedly"})
		}
	case "audit-locked":
		h.state.AuditLocked = func() bool { return true }
	case "ignore-owners":
		h.state.IgnoreOwners = true
	case "unfinished":
		a := plan.Action{Type: policy.ActionType(args[0]), Unit: strings.Join(args[1:], "")}
		h.state.Owed, h.state.OwedUndo = append(h.state.Owed, a), append(h.state.OwedUndo, a)
	default:
		return fmt.Errorf("unknown word %q", verb)
	}
	return nil
}

// apply writes a plan's work and keeps its ledger. It runs no actions.
func (h *memoryHost) apply(p *plan.Plan) error {
	// The plan's blobs may read the host, so fetch all before any path changes.
	for _, op := range p.Work.Paths {
		if op.After.Type == plan.File {
			data, err := readAll(p.Blobs.Open(op.After.Content.Digest))
			if err != nil {
				return err
			}
			h.blobs.Add(data)
		}
	}
	for _, op := range p.Work.Paths {
		if op.After.Type != plan.Absent {
			h.put(op.Path, op.After)
		}
	}
	for _, op := range p.Work.Records {
		current := h.blobs[h.nodes[op.Path].Content.Digest]
		if h.nodes[op.Path].Type == plan.Absent {
			h.put(op.Path, op.After)
		}
		h.nodes[op.Path] = op.Sets.Copy(h.nodes[op.Path], op.After)
		data := op.Apply(current)
		if h.writeFile(op.Path, data); len(data) == 0 && op.After.Type == plan.Absent {
			delete(h.nodes, op.Path)
		}
	}
	for _, op := range slices.Backward(p.Work.Paths) {
		if names, _ := h.List(op.Path); op.After.Type == plan.Absent && len(names) == 0 {
			delete(h.nodes, op.Path)
		}
	}
	for file, node := range maps.Clone(h.nodes) {
		if node.Type == plan.Hardlink {
			h.nodes[file] = h.nodes[node.Target]
		}
	}
	h.state.Ledger, h.state.Owed, h.state.OwedUndo = p.Ledger, nil, nil
	return nil
}

func readAll(r io.ReadCloser, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(r)
}
