package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/atomicfile"
	"github.com/mcagent/mcagent/pkg/internal/filelock"
)

const (
	// Format 2 adds the renders that differ from host to host, which format 1 would serve to all.
	stateFormat = 2
	stateFile   = "state.json"
)

// state is what outlives the process. Sync each blob that it leads to before saving it.
type state struct {
	FormatVersion int              `json:"formatVersion"`
	Pools         map[string]*pool `json:"pools"`
	Hosts         map[string]*host `json:"hosts"`
	// Inventory is the last good one, so that a broken directory lifts no denial.
	Inventory inventory `json:"inventory,omitempty"`
	// PoolDocuments are the pools of the last good directory, which stay in force while it is broken.
	PoolDocuments []config.Document `json:"poolDocuments,omitempty"`
	// IgnoredFiles are those of the last good directory whose configs reached no host.
	IgnoredFiles []string `json:"ignoredFiles,omitempty"`
}

// roots returns the trees that the state names.
func (st *state) roots() map[string]bool {
	roots := map[string]bool{}
	for _, p := range st.Pools {
		roots[p.Target.Root], roots[p.Stable.Root] = true, true
		for _, r := range p.Renders {
			roots[r.Root] = true
		}
	}
	for _, h := range st.Hosts {
		if !h.Claimed {
			roots[h.Desired.Root] = true
		}
		for _, c := range h.configs {
			roots[c.root] = true
		}
	}
	delete(roots, "")
	return roots
}

// lockStateDir makes a state directory if need be, and takes it for this server alone.
func lockStateDir(path string) (*os.File, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, fmt.Errorf("cannot make the server's state directory: %w", err)
	}
	lock, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot open the server's state directory: %w", err)
	}
	if err := filelock.Try(lock); err != nil {
		lock.Close()
		if errors.Is(err, filelock.ErrHeld) {
			return nil, fmt.Errorf("cannot use %s: another server is using it", path)
		}
		return nil, fmt.Errorf("cannot lock %s: %w", path, err)
	}
	return lock, nil
}

func loadState(dir string) (*state, error) {
	path := filepath.Join(dir, stateFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return &state{FormatVersion: stateFormat, Pools: map[string]*pool{}, Hosts: map[string]*host{}}, nil
	} else if err != nil {
		return nil, fmt.Errorf("cannot read the server's state: %w", err)
	}
	st := new(state)
	err = json.Unmarshal(data, st)
	if st.FormatVersion > stateFormat {
		return nil, fmt.Errorf("cannot read %s: it has format %d, and this mcagent knows format %d", path, st.FormatVersion, stateFormat)
	}
	if err == nil {
		err = st.check()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w; restore it, or remove it and run 'mcagent resync'", path, err)
	}
	st.FormatVersion = stateFormat
	for _, p := range st.Pools {
		if len(p.History.Entries) == 0 {
			p.setHistory(p.History.WithUnrecorded(p.Stable.Name, p.Target.Name, time.Now()), p.Target, p.Stable)
		}
	}
	for name, h := range st.Hosts {
		h.name = name
	}
	return st, nil
}

func (st *state) check() error {
	whole := st.FormatVersion >= 1 && st.Pools != nil && st.Hosts != nil
	for _, p := range st.Pools {
		whole = whole && p != nil
	}
	for _, h := range st.Hosts {
		whole = whole && h != nil
	}
	if !whole {
		return errors.New("parts of it are missing")
	}
	return nil
}

func saveState(dir string, data []byte) error {
	if err := atomicfile.Write(filepath.Join(dir, stateFile), data, 0o600); err != nil {
		return fmt.Errorf("cannot save the server's state: %w", err)
	}
	return nil
}
