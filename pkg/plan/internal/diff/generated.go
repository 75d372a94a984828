package diff

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
	"github.com/mcagent/mcagent/pkg/plan/internal/kubenode"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
)

// Generate gives an input whose configs declare, as ordinary entries, the files that their
// kubelet settings and mirrors become on this host. Each later stage must be given that
// input, and the ledger of the plan must get the result's files.
func Generate(in model.Input) (model.Input, kubenode.Result, error) {
	if in.To == nil || in.Facts.Tree == nil || in.To.Kubelet == "" && len(in.To.Mirrors)+len(in.Facts.Ledger.Generated) == 0 {
		return in, kubenode.Result{}, nil
	}
	g := &generation{Input: in, blobs: config.MemBlobs{}, old: cmp.Or(in.From, &config.Resolved{})}
	if err := g.restoreOld(); err != nil {
		return in, kubenode.Result{}, err
	}
	// The new config alone leaves the host as the files must suit it.
	bare := g.Input
	bare.LeaveDrift = nil
	delta, err := Compute(bare)
	if err != nil {
		return in, kubenode.Result{}, err
	}
	awaitsPackages := len(delta.Work.Packages) > 0 && in.Facts.Packages.Resolution == nil
	host := kubenode.Host{View: delta.After, Units: in.Facts.Units, Incomplete: in.Facts.Imagined || awaitsPackages}
	sameMirrors := slices.EqualFunc(g.old.Mirrors, in.To.Mirrors, config.Mirrors.Equal)
	err = cmp.Or(
		g.add(host, "the KubeletConfig", kubenode.KubeletFiles, false, g.old.Kubelet == in.To.Kubelet),
		g.add(host, "the mirror sets", kubenode.MirrorFiles, true, sameMirrors))
	g.claimLeftOvers(delta.After)
	g.declare(delta.After)
	return g.Input, g.result, cmp.Or(delta.Host.Err(), err)
}

type generation struct {
	model.Input
	// old is the From that was given, and oldEntries are the generated ones that it gains.
	old        *config.Resolved
	oldEntries []config.Entry
	blobs      config.MemBlobs
	result     kubenode.Result
}

// restoreOld gives From the files that were generated for it. Of a file that is only
// partly ours, all the rest as it is now counts as the original, so others may edit it.
func (g *generation) restoreOld() error {
	host := hostview.NewSnapshot(g.Facts.Tree)
	now := hostview.NewView(host, nil, 0)
	g.Facts.Ledger.Paths = maps.Clone(g.Facts.Ledger.Paths)
	for _, f := range g.Facts.Ledger.Generated {
		claim, ours := g.Facts.Ledger.Paths[f.Path]
		text, exists := now.Read(f.Path)
		if !f.Partial || !ours || !exists {
			g.oldEntries = append(g.oldEntries, g.entry(f, now, ""))
			continue
		}
		own := f.Undo(string(text))
		if own != "" || claim.Original.Type != model.Absent {
			claim.Original, claim.Vendor = host.Inspect(f.Path), false
			claim.Original.Content, claim.Original.Device, claim.Original.Inode = g.blobs.Add([]byte(own)), 0, 0
			g.Facts.Ledger.Paths[f.Path] = claim
		}
		e := g.entry(f, now, own)
		if own != string(text) {
			e.Content = new(g.blobs.Add(text))
		}
		g.oldEntries = append(g.oldEntries, e)
	}
	g.From = g.withEntries(g.old, g.oldEntries)
	return host.Err()
}

// entry declares f. A Partial file keeps the mode and the owner that it has in v, and own is the host's text.
func (g *generation) entry(f model.GeneratedFile, v *hostview.View, own string) config.Entry {
	e := config.Entry{Path: f.Path, Type: config.File, Content: new(g.blobs.Add([]byte(f.Apply(own))))}
	if node := v.Stat(f.Path); f.Partial && node.Type == model.File {
		e.Mode, e.User.ID, e.Group.ID = &node.Mode, &node.UID, &node.GID
	}
	return e
}

// add generates the files of one part of the config. If that part has not changed, then the host
// has, and a failure only warns: it must not block other updates, nor hide other drift.
func (g *generation) add(host kubenode.Host, what string, files func(kubenode.Host, *config.Resolved) (kubenode.Result, error), forMirrors, unchanged bool) error {
	r, err := files(host, g.To)
	switch {
	case err != nil && !unchanged:
		return fmt.Errorf("cannot apply %s: %w", what, err)
	case err != nil:
		r = kubenode.Result{Warnings: []string{fmt.Sprintf("%s may no longer be in force: %v", what, err)}}
		r.Files = slices.DeleteFunc(slices.Clone(g.Facts.Ledger.Generated), func(f model.GeneratedFile) bool {
			return f.ForMirrors != forMirrors || model.FindEntry(g.To, f.Path) != nil
		})
	}
	for _, f := range r.Files {
		f.ForMirrors = forMirrors
		g.result.Files = append(g.result.Files, f)
	}
	g.result.Warnings, g.result.Assumptions = append(g.result.Warnings, r.Warnings...), append(g.result.Assumptions, r.Assumptions...)
	return nil
}

// claimLeftOvers takes the files that were generated before a release for ours again. As
// originals they would come back when their object is deleted, and so keep it in force.
func (g *generation) claimLeftOvers(bare *hostview.View) {
	for _, f := range g.result.Files {
		if _, ours := g.Facts.Ledger.Paths[f.Path]; ours || f.Partial || !kubenode.IsLeftOver(bare, f.Path) {
			continue
		}
		if g.Facts.Ledger.Paths == nil {
			g.Facts.Ledger.Paths = map[string]model.Claim{}
		}
		text, _ := bare.Read(f.Path)
		g.Facts.Ledger.Paths[f.Path] = model.Claim{}
		g.oldEntries = append(g.oldEntries, g.entry(model.GeneratedFile{Path: f.Path, Text: string(text)}, bare, ""))
	}
	g.From = g.withEntries(g.old, g.oldEntries)
}

// declare gives To the generated files. bare is the host without them.
func (g *generation) declare(bare *hostview.View) {
	var entries []config.Entry
	for _, f := range g.result.Files {
		own, _ := bare.Read(f.Path)
		e := g.entry(f, bare, string(own))
		// Where others have added lines after ours, ours stay where they are.
		if old := model.FindEntry(g.From, f.Path); old != nil && f.Partial && slices.Contains(g.Facts.Ledger.Generated, f) {
			e.Content = old.Content
		}
		entries = append(entries, e)
	}
	g.To = g.withEntries(g.To, entries)
}

func (g *generation) withEntries(c *config.Resolved, entries []config.Entry) *config.Resolved {
	clone := *c
	clone.Entries, clone.Blobs = slices.Concat(c.Entries, entries), config.ChainBlobs(g.blobs, c.Blobs)
	slices.SortFunc(clone.Entries, func(a, b config.Entry) int { return strings.Compare(a.Path, b.Path) })
	return &clone
}
