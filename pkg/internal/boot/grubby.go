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

func (g grubby) line(ctx context.Context) ([]string, error) {
	out, err := g.Output(ctx, "grubby", "--info=DEFAULT")
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(out)) {
		if value, ok := strings.CutPrefix(strings.TrimSpace(line), `args="`); ok {
			return config.SplitKernelArguments(strings.TrimSuffix(value, `"`)), nil
		}
	}
	return nil, errors.New("grubby shows no arguments for the default kernel")
}

func (g grubby) own(ctx context.Context, earlier []string, from config.OS) ([]string, error) {
	line, err := g.line(ctx)
	return kargs.Own(line, earlier, from), err
}

// prepare refuses more than the other backends, as grubby splits at each space and builds patterns from what it gets.
func (grubby) prepare(_ context.Context, r *record, _ func(string)) error {
	return refuseCharacters(config.OS{KernelArguments: r.touched()}, grubbyName, scriptCharacters+" *?[]()")
}

func (g grubby) apply(ctx context.Context, r *record) error  { return g.set(ctx, r, r.To) }
func (g grubby) revert(ctx context.Context, r *record) error { return g.set(ctx, r, r.From) }
func (grubby) commit(context.Context, *record) error         { return nil }

// set goes by keys, since grubby takes an argument for a replacement of each that has its key.
func (g grubby) set(ctx context.Context, r *record, os config.OS) error {
	keyOf := func(arg string) string { key, _, _ := strings.Cut(arg, "="); return key }
	var keys []string
	for _, arg := range r.touched() {
		if !slices.Contains(keys, keyOf(arg)) {
			keys = append(keys, keyOf(arg))
		}
	}
	want := slices.DeleteFunc(kargs.Overlay(r.OwnArguments, os), func(arg string) bool { return !slices.Contains(keys, keyOf(arg)) })
	command := []string{"grubby", "--update-kernel=ALL", "--remove-args=" + strings.Join(keys, " ")}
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
