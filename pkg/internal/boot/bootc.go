package boot

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/mcagent/mcagent/pkg/internal/registry"
)

// bootc switches the image. It has no command for kernel arguments, so those go through rpm-ostree.
type bootc struct{ Host }

type bootcEntry struct {
	Image struct {
		Image struct {
			Image string `json:"image"`
			// Signature is "containerPolicy" on a host that checks them, and may be an object.
			Signature json.RawMessage `json:"signature"`
		} `json:"image"`
		Digest string `json:"imageDigest"`
	} `json:"image"`
	Incompatible bool `json:"incompatible"`
	OSTree       struct {
		Checksum string `json:"checksum"`
		Serial   int    `json:"deploySerial"`
	} `json:"ostree"`
}

func (e bootcEntry) id() string {
	if e.OSTree.Checksum == "" {
		return ""
	}
	return fmt.Sprint(e.OSTree.Checksum, ".", e.OSTree.Serial)
}

type bootcStatus struct {
	Staged         bootcEntry `json:"staged"`
	Booted         bootcEntry `json:"booted"`
	Rollback       bootcEntry `json:"rollback"`
	RollbackQueued bool       `json:"rollbackQueued"`
}

func (b bootc) read(ctx context.Context) (bootcStatus, error) {
	var shown struct {
		Status bootcStatus `json:"status"`
	}
	out, err := b.Output(ctx, "bootc", "status", "--json")
	if err == nil {
		err = json.Unmarshal(out, &shown)
	}
	if err == nil && shown.Status.Booted.id() == "" {
		err = errors.New("it shows no booted OSTree deployment")
	}
	if err != nil {
		return shown.Status, fmt.Errorf("cannot read bootc's status: %w", err)
	}
	return shown.Status, nil
}

// manages reports whether the booted system is an image with nothing layered on it.
func (b bootc) manages(ctx context.Context) bool {
	s, err := b.read(ctx)
	return err == nil && s.Booted.Image.Image.Image != "" && !s.Booted.Incompatible
}

func (b bootc) status(ctx context.Context) (status, error) {
	shown, err := b.read(ctx)
	booted := shown.Booted
	s := status{
		booted:   deployment{ID: booted.id(), Image: image{Ref: booted.Image.Image.Image, Digest: booted.Image.Digest}},
		rollback: shown.Rollback.id(), next: booted.id(),
	}
	if shown.RollbackQueued {
		s.next = s.rollback
	}
	s.next = cmp.Or(shown.Staged.id(), s.next)
	return s, err
}

func (b bootc) arguments(ctx context.Context) ([]string, error) {
	if !installed(b, "rpm-ostree") {
		return nil, nil
	}
	return rpmOSTree(b).arguments(ctx)
}

// switchTo gives the command. A host that checks signatures keeps doing so.
func (b bootc) switchTo(ctx context.Context, r *record) ([]string, error) {
	s, err := b.read(ctx)
	if string(s.Booted.Image.Image.Signature) == `"containerPolicy"` {
		return []string{"bootc", "switch", "--enforce-container-sigpolicy", r.Image.Ref}, err
	}
	return []string{"bootc", "switch", r.Image.Ref}, err
}

func (b bootc) download(ctx context.Context, r *record, progress func(string)) error {
	if r.Image.Ref == "" {
		return nil
	} else if !registry.IsImage(r.Image.Ref) {
		return fmt.Errorf("%s does not begin with a registry, as a container image does", r.Image.Ref)
	}
	command, err := b.switchTo(ctx, r)
	if err := errors.Join(err, lendSecret(b)); err != nil {
		return err
	}
	switch help, _ := b.Output(ctx, "bootc", "switch", "--help"); {
	case bytes.Contains(help, []byte("--download-only")):
		return b.Follow(ctx, progress, slices.Insert(command, 2, "--download-only")...)
	case installed(b, "rpm-ostree"):
		// The two share their store of layers.
		return rpmOSTree(b).download(ctx, r, progress)
	}
	progress("this bootc cannot download without staging, so the download comes after the drain")
	return nil
}

func (b bootc) stage(ctx context.Context, r *record) error {
	if r.Image.Ref != "" {
		command, err := b.switchTo(ctx, r)
		if err == nil {
			_, err = b.Output(ctx, command...)
		}
		if err != nil {
			return err
		}
	}
	return rpmOSTree(b).setArguments(ctx, r)
}

func (b bootc) unstage(ctx context.Context) error { return ostree(b).unstage(ctx) }

func (b bootc) back(ctx context.Context, r *record, s status) error {
	return rollBack(ctx, b, r, s, "bootc", "rollback")
}
