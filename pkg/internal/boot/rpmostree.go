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
)

// rpmOSTree builds the next deployment in steps, each on the one before.
type rpmOSTree struct{ Host }

func (o rpmOSTree) detect(ctx context.Context) bool {
	return ostree(o).detect(ctx) && installed(o, "rpm-ostree")
}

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
			Removed      []string `json:"requested-base-removals"`
		} `json:"deployments"`
	}
	out, err := o.Output(ctx, "rpm-ostree", "status", "--json")
	if err == nil {
		err = json.Unmarshal(out, &shown)
	}
	if err != nil {
		return s, fmt.Errorf("cannot read rpm-ostree's status: %w", err)
	}
	for n, d := range shown.Deployments {
		id := fmt.Sprint(d.Checksum, ".", d.Serial)
		i := image{Ref: d.Origin, Digest: cmp.Or(d.BaseChecksum, d.Checksum)}
		if d.Container != "" {
			i = image{Ref: parseReference(d.Container).name, Digest: d.Digest, Origin: d.Container}
		}
		if n == 0 {
			s.next, s.nextImage = id, i
		}
		if d.Booted {
			s.booted = deployment{ID: id, Image: i, Packages: d.Packages, removed: d.Removed}
		} else if s.booted.ID != "" {
			s.rollback = cmp.Or(s.rollback, id)
		}
	}
	if s.booted.ID == "" {
		return s, errors.New("rpm-ostree shows no booted deployment")
	}
	return s, nil
}

func (o rpmOSTree) arguments(ctx context.Context) ([]string, error) {
	out, err := o.Output(ctx, "rpm-ostree", "kargs")
	return config.SplitKernelArguments(string(out)), err
}

// moveTo gives the command that puts the next deployment on an image, if one is
// needed: rpm-ostree refuses a rebase to the ref that it is on.
func moveTo(want image, s status) []string {
	// Without this, rpm-ostree refuses while Zincati runs, even if Zincati has staged nothing.
	const bypass = "--bypass-driver"
	have, ref := s.nextImage, want.Ref
	if !strings.Contains(ref, ":") {
		ref = ":" + ref // Or else it is looked for on the present remote.
	}
	switch {
	case want.Ref == "":
		return nil
	case want.inContainer():
		to := want.reference(s.booted.Image)
		if to == parseReference(have.Origin) {
			return nil
		}
		return []string{"rebase", bypass, "--experimental", to.String()}
	case want.is(have):
		return nil
	case want.Ref == have.Ref:
		return []string{"deploy", bypass, want.Digest}
	case want.Digest == "" || want.Digest == want.Ref:
		return []string{"rebase", bypass, ref}
	}
	return []string{"rebase", bypass, ref, want.Digest}
}

func install(names []string) []string {
	if len(names) == 0 {
		return nil
	}
	return append([]string{"install", "--idempotent", "--allow-inactive"}, names...)
}

func (o rpmOSTree) download(ctx context.Context, r *record, progress func(string)) error {
	s, err := o.status(ctx)
	if err := errors.Join(err, checkChoices(r.To), linkPullSecret(o)); err != nil {
		return err
	}
	// A kernel cannot be resolved beside the one that it replaces, so it is downloaded with the swap.
	for _, step := range [][]string{moveTo(r.Image, s), install(lacking(extensionPackages(r.To), s.booted.Packages))} {
		if step != nil {
			if err := o.Follow(ctx, progress, slices.Concat([]string{"rpm-ostree"}, step, []string{"--download-only"})...); err != nil {
				return err
			}
		}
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
	s, err := o.status(ctx)
	if err := errors.Join(err, linkPullSecret(o)); err != nil {
		return err
	}
	swap, err := o.swapKernel(ctx, r, s.booted)
	if err != nil {
		return err
	}
	// The image comes first, since each step prunes the downloads that it has not deployed.
	steps := [][]string{moveTo(r.Image, s)}
	if dropped := among(among(extensionPackages(r.From), r.dropped()), s.booted.Packages); len(dropped) > 0 {
		steps = append(steps, append([]string{"uninstall", "--idempotent"}, dropped...))
	}
	for _, step := range slices.Concat(steps, swap, [][]string{install(lacking(extensionPackages(r.To), s.booted.Packages))}) {
		if step != nil {
			if err := o.run(ctx, step...); err != nil {
				return err
			}
		}
	}
	return o.setArguments(ctx, r)
}

// swapKernel gives the commands that change the kernel type. They name only those of the
// default kernel's packages that this image has, as rpm-ostree refuses any other.
func (o rpmOSTree) swapKernel(ctx context.Context, r *record, booted deployment) (steps [][]string, err error) {
	stock := kernels["default"]
	var restored []string
	if old := among(among(kernels[r.From.KernelType], r.dropped()), booted.Packages); len(old) > 0 {
		restored = among(stock, booted.removed)
		steps = append(steps, slices.Concat([]string{"override", "reset"}, restored, flagged("--uninstall", old)))
	}
	if added := lacking(kernels[r.To.KernelType], booted.Packages); len(added) > 0 {
		out, err := o.Output(ctx, "rpm", "--query", "--all", "--queryformat=%{NAME} ")
		if err != nil {
			return nil, err
		}
		present := among(stock, append(strings.Fields(string(out)), restored...))
		steps = append(steps, slices.Concat([]string{"override", "remove"}, present, flagged("--install", added)))
	}
	return steps, nil
}

// setArguments deletes the line from where it is wrong, and appends what belongs there.
// It avoids --delete-if-present, which comes after the appends and passes over a value with a space.
func (o rpmOSTree) setArguments(ctx context.Context, r *record) error {
	if len(r.touched()) == 0 {
		return nil
	}
	have, err := o.arguments(ctx)
	if err != nil {
		return err
	}
	have = withoutPaths(have)
	want := kargs.Overlay(kargs.Own(have, r.OwnArguments, r.From), r.To)
	kept := 0
	for kept < min(len(have), len(want)) && have[kept] == want[kept] {
		kept++
	}
	// A deletion takes the first copy, so no copy may be among those kept.
	for len(among(have[kept:], have[:kept])) > 0 {
		kept--
	}
	if kept == len(have) && kept == len(want) {
		return nil
	}
	edit := func(deleted []string) error {
		return o.run(ctx, slices.Concat([]string{"kargs"}, flagged("--delete", deleted), flagged("--append", want[kept:]))...)
	}
	err = edit(have[kept:])
	// An older OSTree knows no quotes, and holds each word as an argument.
	if words := strings.Fields(strings.Join(have[kept:], " ")); err != nil && len(words) > len(have[kept:]) && edit(words) == nil {
		return nil
	}
	return err
}

func (o rpmOSTree) unstage(ctx context.Context) error { return o.run(ctx, "cleanup", "--pending") }

func (o rpmOSTree) back(ctx context.Context, r *record, s status) error {
	return rollBack(ctx, o, r, s, "rpm-ostree", "rollback")
}
