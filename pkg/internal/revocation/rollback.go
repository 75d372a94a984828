package revocation

import (
	"fmt"
	"slices"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/blob"
	"github.com/mcagent/mcagent/pkg/internal/sshkey"
	"github.com/mcagent/mcagent/pkg/internal/store"
)

// TakenAway returns the keys that a rollback to the generation with that serial would bring back, although
// the pool that the host follows has since given it a config without them. It goes by the history, so it
// does not matter how or under which release a key went. Unreadable names the users of whom it cannot tell.
func TakenAway(s *store.Store, state *store.State, serial uint64) (sshkey.Declared, error) {
	at := slices.IndexFunc(state.History, func(g store.Generation) bool { return g.Serial == serial })
	recent := sinceLastFrom(state, state.Following)
	if at < 0 || !isFrom(recent[0], state.Following) || recent[0].Serial <= serial {
		return sshkey.Declared{}, nil
	}
	then, err := declaredBy(s, &state.History[at])
	if err != nil || len(then.Keys) == 0 {
		return then, err
	}
	// A key of the host's present config is either there, or in the note already.
	now, err := declaredBy(s, recent[0], state.OnDisk())
	then.Keys = then.Keys.Minus(now.Keys)
	return then, err
}

// KeepOut adds keys to those that a source has revoked, so that they are no drift, and return when it
// declares them again. The caller holds the state's lock until it has opened the update that leaves them out.
func (k Keeper) KeepOut(source string, keys sshkey.Set) error {
	if len(keys) == 0 {
		return nil
	}
	unlock, err := k.lock()
	if err != nil {
		return err
	}
	defer unlock()
	note := Read(k.Store)
	note.add(source, keys)
	if err := k.Store.WriteNote(noteFile, note); err != nil {
		return fmt.Errorf("cannot record which SSH keys are left out, so a repair or another rollback may bring them back: %w", err)
	}
	return nil
}

func isFrom(g *store.Generation, source string) bool {
	return source != "" && (g.Source == source || g.PartOf.Source == source)
}

// sinceLastFrom lists the last generation that a source gave the host, and
// the local ones after it. It lists the whole history if that has none from the source.
func sinceLastFrom(state *store.State, source string) (list []*store.Generation) {
	add := func(g *store.Generation) {
		if isFrom(g, source) {
			list = nil
		}
		list = append(list, g)
	}
	for i := range state.History {
		add(&state.History[i])
	}
	if g := state.OnDisk(); g != state.Current() {
		add(g)
	}
	return list
}

// declaredBy returns the keys that any of the generations declares.
func declaredBy(s *store.Store, generations ...*store.Generation) (all sshkey.Declared, err error) {
	for _, g := range generations {
		c, d := config.Resolved{Blobs: s.Blobs}, sshkey.Declared{}
		if err = blob.ReadJSON(s.Blobs, g.Config, &c); err == nil {
			d, err = sshkey.DeclaredBy(&c)
		}
		if err != nil {
			return all, fmt.Errorf("cannot read the SSH keys of generation %d: %w", g.Number, err)
		}
		all.Keys, all.Unreadable = sshkey.Union(all.Keys, d.Keys), append(all.Unreadable, d.Unreadable...)
	}
	return all, nil
}
