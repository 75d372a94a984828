package boot

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// bootc switches the image. It has no command for kernel arguments, so those go through rpm-ostree.
type bootc struct{ Host }

type bootcEntry struct {
	Image struct {
		Image struct {
			Image     string `json:"image"`
			Transport string `json:"transport"`
			// Signature is a word, or an object that names an OSTree remote.
			Signature json.RawMessage `json:"signature"`
		} `json:"image"`
		Digest string `json:"imageDigest"`
	} `json:"image"`
	Incompatible bool `json:"incompatible"`
	DownloadOnly bool `json:"downloadOnly"`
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

func (e bootcEntry) image() image {
	shown := e.Image.Image
	if shown.Image == "" {
		return image{}
	}
	origin := reference{noCheck, shown.Transport, shown.Image}
	var object *struct {
		Remote string `json:"ostreeRemote"`
	}
	if json.Unmarshal(shown.Signature, &object) == nil && object != nil {
		origin.check = remoteCheck + ":" + object.Remote
	} else if string(shown.Signature) == `"containerPolicy"` {
		origin.check = policyCheck
	}
	return image{Ref: shown.Image, Digest: e.Image.Digest, Origin: origin.String()}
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

// detect asks for an image with nothing layered on it.
func (b bootc) detect(ctx context.Context) bool {
	if !ostree(b).detect(ctx) || !installed(b, "bootc") {
		return false
	}
	s, err := b.read(ctx)
	return err == nil && s.Booted.Image.Image.Image != "" && !s.Booted.Incompatible
}

func (b bootc) status(ctx context.Context) (status, error) {
	shown, err := b.read(ctx)
	booted := shown.Booted
	s := status{
		booted:   deployment{ID: booted.id(), Image: booted.image()},
		rollback: shown.Rollback.id(), next: booted.id(),
	}
	if shown.RollbackQueued {
		s.next = s.rollback
	}
	s.next, s.nextImage, s.nextLocked = cmp.Or(shown.Staged.id(), s.next), shown.Staged.image(), shown.Staged.DownloadOnly
	return s, err
}

func (b bootc) arguments(ctx context.Context) ([]string, error) {
	if !installed(b, "rpm-ostree") {
		return nil, nil
	}
	return rpmOSTree(b).arguments(ctx)
}

func switchTo(to reference) []string {
	command := []string{"bootc", "switch", "--transport=" + to.transport}
	if to.check == policyCheck {
		command = append(command, "--enforce-container-sigpolicy")
	}
	return append(command, to.name)
}

// download hands the whole change to rpm-ostree where bootc cannot make it.
func (b bootc) download(ctx context.Context, r *record, progress func(string)) error {
	if r.Image.Ref == "" {
		return nil
	}
	s, err := b.read(ctx)
	if err := errors.Join(err, linkPullSecret(b)); err != nil {
		return err
	}
	to, other := r.Image.reference(s.Booted.image()), installed(b, "rpm-ostree")
	byRemote := strings.HasPrefix(to.check, remoteCheck)
	// Some versions of bootc crash when they stage beside such an argument.
	spaced := slices.ContainsFunc(r.Running, func(arg string) bool { return strings.Contains(arg, " ") })
	switch {
	case other && (!r.Image.inContainer() || byRemote || spaced):
		r.Backend = rpmOSTreeName
		return rpmOSTree(b).download(ctx, r, progress)
	case !r.Image.inContainer():
		return fmt.Errorf("%s does not begin with a registry, as a container image does", r.Image.Ref)
	case byRemote:
		return errors.New("this host checks signatures with an OSTree remote, which needs rpm-ostree")
	}
	// bootc's download is a staged deployment that a reboot passes over. It would replace one that counts.
	free := s.Staged.id() == "" || s.Staged.DownloadOnly
	switch help, _ := b.Output(ctx, "bootc", "switch", "--help"); {
	case free && bytes.Contains(help, []byte("--download-only")):
		return b.Follow(ctx, progress, slices.Insert(switchTo(to), 2, "--download-only")...)
	case other:
		// The two share their store of layers.
		return rpmOSTree(b).download(ctx, r, progress)
	}
	progress("bootc cannot download without changing the next boot, so the download comes after the drain")
	return nil
}

func (b bootc) stage(ctx context.Context, r *record) error {
	if r.Image.Ref != "" {
		s, err := b.read(ctx)
		// A reboot since the download has removed the link to the pull secret.
		if err := errors.Join(err, linkPullSecret(b)); err != nil {
			return err
		}
		if _, err := b.Output(ctx, switchTo(r.Image.reference(s.Booted.image()))...); err != nil {
			return err
		}
	}
	return rpmOSTree(b).setArguments(ctx, r)
}

func (b bootc) unstage(ctx context.Context) error { return ostree(b).unstage(ctx) }

func (b bootc) back(ctx context.Context, r *record, s status) error {
	return rollBack(ctx, b, r, s, "bootc", "rollback")
}
