package boot

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/kargs"
)

// grubby edits the entries, and each place from which a new kernel takes its arguments.
type grubby struct{ Host }

func (g grubby) detect(context.Context) bool { return installed(g, "grubby") }

func (g grubby) line(ctx context.Context) ([]string, error) {
	out, err := g.Output(ctx, "grubby", "--info=DEFAULT")
	if err != nil {
		return nil, err
	}
	shown := map[string]string{}
	for line := range strings.Lines(string(out)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		shown[key] = strings.TrimSuffix(strings.TrimPrefix(value, `"`), `"`)
	}
	line, ok := shown["args"]
	if !ok {
		return nil, errors.New("grubby shows no arguments for the default kernel")
	}
	// grubby shows this one apart from the others.
	if root := shown["root"]; root != "" {
		line = "root=" + root + " " + line
	}
	return config.SplitKernelArguments(line), nil
}

func (g grubby) own(ctx context.Context, earlier []string, from config.OS) ([]string, error) {
	line, err := g.line(ctx)
	return kargs.Own(line, earlier, from), err
}

// prepare refuses more than the other backends, as grubby splits at each space and builds patterns from what it gets.
func (grubby) prepare(_ context.Context, r *record, _ func(string)) error {
	for _, arg := range r.touched() {
		// A pattern that sed rejects empties the entry's line. Older versions take all up to the last "=" for the key.
		head := arg[:max(strings.LastIndex(arg, "="), len(keyOf(arg)))]
		if i := strings.IndexAny(head, "/+^"); i >= 0 {
			return fmt.Errorf("cannot set kernel argument %q: the grubby backend cannot pass %q safely", arg, head[i])
		}
	}
	return refuseCharacters(config.OS{KernelArguments: r.touched()}, grubbyName, scriptCharacters+" *?[]()")
}

func (g grubby) apply(ctx context.Context, r *record) error  { return g.set(ctx, r, r.To) }
func (g grubby) revert(ctx context.Context, r *record) error { return g.set(ctx, r, r.From) }
func (grubby) commit(context.Context, *record) error         { return nil }

func keyOf(arg string) string { key, _, _ := strings.Cut(arg, "="); return key }

// set goes by keys, since grubby takes an argument for a replacement of each that has its key.
func (g grubby) set(ctx context.Context, r *record, os config.OS) error {
	var keys []string
	for _, arg := range r.touched() {
		group := []string{keyOf(arg)}
		// grubby moves what it sets to the end, and a count of pages belongs to the size before it.
		if pages := []string{"default_hugepagesz", "hugepagesz", "hugepages"}; slices.Contains(pages, group[0]) {
			group = pages
		}
		keys = append(keys, lacking(group, keys)...)
	}
	want := slices.DeleteFunc(kargs.Overlay(r.OwnArguments, os), func(arg string) bool { return !slices.Contains(keys, keyOf(arg)) })
	// One removal misses a word that follows a copy of itself, so each copy gets its own.
	copies := among(slices.Concat(r.OwnArguments, r.From.KernelArguments, r.To.KernelArguments), keys)
	command := []string{"grubby", "--update-kernel=ALL", "--remove-args=" + strings.Join(append(lacking(keys, copies), copies...), " ")}
	if len(want) > 0 {
		command = append(command, "--args="+strings.Join(want, " "))
	}
	if _, err := g.Output(ctx, command...); err != nil {
		return err
	}
	line, err := g.line(ctx)
	if err == nil {
		err = errors.Join(kargs.Holds(line, os), kargs.Compare(line, want, r.touched()))
	}
	if err != nil {
		return fmt.Errorf("grubby has not set the arguments: %w", err)
	}
	return nil
}
