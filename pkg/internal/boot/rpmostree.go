package boot

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/kargs"
	"github.com/mcagent/mcagent/pkg/internal/registry"
)

// rpmOSTree builds the next deployment in steps, each on the one before.
type rpmOSTree struct{ Host }

func (o rpmOSTree) run(ctx context.Context, args ...string) error {
	_, err := o.Output(ctx, append([]string{"rpm-ostree"}, args...)...)
	return err
}

func (o rpmOSTree) status(ctx context.Context) (s status, err error) {
	var shown struct {
		Deployments []struct {
			Booted       bool     `json:"booted"`
			Checksum     string   `json:"checksum"`
			Serial       int      `json:"serial"`
			BaseChecksum string   `json:"base-checksum"`
			Origin       string   `json:"origin"`
			Container    string   `json:"container-image-reference"`
			Digest       string   `json:"container-image-reference-digest"`
			Packages     []string `json:"requested-packages"`
		} `json:"deployments"`
	}
	out, err := o.Output(ctx, "rpm-ostree", "status", "--json")
	if err == nil {
		err = json.Unmarshal(out, &shown)
	}
	if err != nil {
		return s, fmt.Errorf("cannot read rpm-ostree's status: %w", err)
	}
	for _, d := range shown.Deployments {
		id := fmt.Sprint(d.Checksum, ".", d.Serial)
		switch s.next = cmp.Or(s.next, id); {
		case d.Booted && d.Container != "":
			s.booted = deployment{ID: id, Image: image{withoutTransport(d.Container), d.Digest, d.Container}, Packages: d.Packages}
		case d.Booted:
			s.booted = deployment{ID: id, Image: image{Ref: d.Origin, Digest: cmp.Or(d.BaseChecksum, d.Checksum)}, Packages: d.Packages}
		case s.booted.ID != "":
			s.rollback = cmp.Or(s.rollback, id)
		}
	}
	if s.booted.ID == "" {
		return s, errors.New("rpm-ostree shows no booted deployment")
	}
	return s, nil
}

func withoutTransport(reference string) string {
	for _, transport := range []string{"docker://", "registry:"} {
		if _, ref, ok := strings.Cut(reference, transport); ok {
			return ref
		}
	}
	return reference
}

func (o rpmOSTree) arguments(ctx context.Context) ([]string, error) {
	out, err := o.Output(ctx, "rpm-ostree", "kargs")
	return config.SplitKernelArguments(string(out)), err
}

// rebase names the image to rpm-ostree. A host that checks signatures keeps doing so.
func rebase(r *record) []string {
	switch i := r.Image; {
	case i.Origin != "":
		return []string{"rebase", "--experimental", i.Origin}
	case !registry.IsImage(i.Ref):
		return slices.DeleteFunc([]string{"rebase", i.Ref, i.Digest}, func(arg string) bool { return arg == "" })
	case strings.HasPrefix(r.Base.Image.Origin, "ostree-image-signed:"):
		return []string{"rebase", "--experimental", "ostree-image-signed:docker://" + i.Ref}
	}
	return []string{"rebase", "--experimental", "ostree-unverified-registry:" + r.Image.Ref}
}

func (o rpmOSTree) download(ctx context.Context, r *record, progress func(string)) error {
	if err := errors.Join(checkChoices(r.To), lendSecret(o)); err != nil {
		return err
	}
	if r.Image.Ref != "" {
		if err := o.Follow(ctx, progress, slices.Concat([]string{"rpm-ostree"}, rebase(r), []string{"--download-only"})...); err != nil {
			return err
		}
	}
	// A kernel cannot be resolved beside the one that it replaces, so it is downloaded with the swap.
	if added := lacking(extensionPackages(r.To), r.Base.Packages); len(added) > 0 {
		return o.Follow(ctx, progress, append([]string{"rpm-ostree", "install", "--download-only", "--idempotent", "--allow-inactive"}, added...)...)
	}
	return nil
}

func flagged(flag string, values []string) (args []string) {
	for _, value := range values {
		args = append(args, flag+"="+value)
	}
	return args
}

func (o rpmOSTree) stage(ctx context.Context, r *record) error {
	has := r.Base.Packages
	present := func(names []string) []string { return lacking(names, lacking(names, has)) }
	stock, newKernel := packages().Kernels["default"], packages().Kernels[r.To.KernelType]
	var steps [][]string
	if old := present(lacking(packages().Kernels[r.From.KernelType], newKernel)); len(old) > 0 {
		steps = append(steps, slices.Concat([]string{"override", "reset"}, stock, flagged("--uninstall", old)))
	}
	if dropped := present(lacking(extensionPackages(r.From), extensionPackages(r.To))); len(dropped) > 0 {
		steps = append(steps, append([]string{"uninstall"}, dropped...))
	}
	if r.Image.Ref != "" {
		steps = append(steps, rebase(r))
	}
	if len(lacking(newKernel, has)) > 0 {
		steps = append(steps, slices.Concat([]string{"override", "remove"}, stock, flagged("--install", newKernel)))
	}
	if added := lacking(extensionPackages(r.To), has); len(added) > 0 {
		steps = append(steps, append([]string{"install", "--idempotent", "--allow-inactive"}, added...))
	}
	for _, step := range steps {
		if err := o.run(ctx, step...); err != nil {
			return err
		}
	}
	return o.setArguments(ctx, r)
}

// setArguments takes off all that either config names, and then appends in order.
func (o rpmOSTree) setArguments(ctx context.Context, r *record) error {
	if len(r.touched()) == 0 {
		return nil
	}
	line, err := o.arguments(ctx)
	if err != nil {
		return err
	}
	others := func(arg string) bool { return !kargs.Contains(r.touched(), arg) }
	have, want := slices.DeleteFunc(line, others), slices.DeleteFunc(kargs.Overlay(r.OwnArguments, r.To), others)
	if slices.Equal(have, want) {
		return nil
	}
	for _, flags := range [][]string{flagged("--delete-if-present", have), flagged("--append", want)} {
		if len(flags) > 0 {
			if err := o.run(ctx, append([]string{"kargs"}, flags...)...); err != nil {
				return err
			}
		}
	}
	return nil
}

func (o rpmOSTree) unstage(ctx context.Context) error { return o.run(ctx, "cleanup", "--pending") }

func (o rpmOSTree) back(ctx context.Context, r *record, s status) error {
	return rollBack(ctx, o, r, s, "rpm-ostree", "rollback")
}
