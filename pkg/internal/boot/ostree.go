package boot

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/mcagent/mcagent/pkg/internal/kargs"
	"github.com/mcagent/mcagent/pkg/internal/source/registry"
)

const (
	repoFlag   = "--repo=/ostree/repo"
	originFile = "/run/mcagent.origin"
)

// ostree deploys the commits of plain OSTree refs.
type ostree struct{ Host }

func (o ostree) detect(context.Context) bool {
	return o.Exists("/run/ostree-booted") || o.Exists("/ostree/repo")
}

func (o ostree) run(ctx context.Context, args ...string) (string, error) {
	out, err := o.Output(ctx, append([]string{"ostree"}, args...)...)
	return strings.TrimSpace(string(out)), err
}

func (o ostree) status(ctx context.Context) (s status, err error) {
	out, err := o.Output(ctx, "ostree", "admin", "status")
	if err != nil {
		return s, err
	}
	listed := regexp.MustCompile(`(?m)^([* ]) (\S+) ([0-9a-f]{64}\.\d+)(.*)$`).FindAllStringSubmatch(string(out), -1)
	i := slices.IndexFunc(listed, func(m []string) bool { return m[1] == "*" })
	if i < 0 {
		return s, errors.New("the host has not booted an OSTree deployment")
	}
	s.next, s.booted.ID = listed[0][3], listed[i][3]
	origin, err := read(o, "/ostree/deploy/"+listed[i][2]+"/deploy/"+s.booted.ID+".origin")
	if err != nil {
		return s, err
	}
	s.booted.Image = image{Ref: s.booted.commit(), Digest: s.booted.commit(), Origin: origin}
	if m := regexp.MustCompile(`(?m)^refspec=(.+)$`).FindStringSubmatch(origin); m != nil {
		s.booted.Image.Ref = m[1]
	}
	// The entries count up from the last deployment. A staged one has none, but comes first.
	all, err := readEntries(o)
	for _, e := range all {
		if e.get("version") == strconv.Itoa(len(listed)-i) && strings.Contains(e.get("options"), "ostree=") {
			s.booted.Arguments = withoutPaths(e.options())
			return s, nil
		}
	}
	return s, errors.Join(err, errors.New("the booted deployment has no entry in /boot/loader/entries"))
}

func (o ostree) arguments(ctx context.Context) ([]string, error) {
	s, err := o.status(ctx)
	return s.booted.Arguments, err
}

// resolve gives a ref's newest commit. From a remote it fetches that commit's metadata alone.
func (o ostree) resolve(ctx context.Context, ref string) (string, error) {
	if strings.HasPrefix(ref, "-") {
		return "", fmt.Errorf("%q is no OSTree ref", ref)
	}
	if remote, branch, ok := strings.Cut(ref, ":"); ok {
		if _, err := o.run(ctx, "pull", repoFlag, "--commit-metadata-only", remote, branch); err != nil {
			return "", err
		}
	}
	return o.run(ctx, "rev-parse", repoFlag, ref)
}

func (o ostree) download(ctx context.Context, r *record, progress func(string)) (err error) {
	want := &r.Image
	switch {
	case want.Ref == "":
		return nil
	case registry.IsImage(want.Ref):
		return fmt.Errorf("%s is a container image, which needs bootc or rpm-ostree", want.Ref)
	case want.Digest == "":
		if want.Digest, err = o.resolve(ctx, want.Ref); err != nil {
			return err
		}
	}
	if remote, branch, ok := strings.Cut(want.Ref, ":"); ok && *want != r.OwnImage {
		if err := o.Follow(ctx, progress, "ostree", "pull", repoFlag, remote, branch+"@"+want.Digest); err != nil {
			return err
		}
	}
	// A commit that no ref leads to is pruned. So is the base's, when a revert is repeated.
	return errors.Join(o.setRef(ctx, "mcagent/next", want.Digest), o.setRef(ctx, "mcagent/own", r.OwnImage.Digest),
		o.setRef(ctx, "mcagent/base", r.Base.commit()))
}

func (o ostree) setRef(ctx context.Context, ref, commit string) error {
	_, err := o.run(ctx, "refs", repoFlag, "--force", "--create="+ref, commit)
	return err
}

// stage has the deployment finished at shutdown, so that it gets /etc as it is then.
func (o ostree) stage(ctx context.Context, r *record) error {
	want, line := r.Image, kargs.Overlay(r.OwnArguments, r.To)
	switch {
	case want.Ref == "" && slices.Equal(line, r.Base.Arguments):
		return nil
	case want.Ref == "":
		want = r.Base.Image
	case want.Origin == "":
		want.Origin = fmt.Sprintf("[origin]\nrefspec=%s\noverride-commit=%s\n", want.Ref, want.Digest)
	}
	return o.deploy(ctx, want, line, "--stage")
}

// back deploys the old commit anew, which keeps today's /etc. It is not staged, as a power cut would lose that.
func (o ostree) back(ctx context.Context, r *record, _ status) error {
	return o.deploy(ctx, r.Base.Image, r.Base.Arguments)
}

func (o ostree) deploy(ctx context.Context, i image, line []string, flags ...string) error {
	if err := write(o, originFile, i.Origin); err != nil {
		return err
	}
	command := slices.Concat([]string{"admin", "deploy", "--origin-file=" + originFile, "--karg-none"}, flags, flagged("--karg-append", line))
	_, err := o.run(ctx, append(command, i.Digest)...)
	return errors.Join(err, write(o, originFile, ""))
}

func (o ostree) unstage(ctx context.Context) error {
	_, err := o.run(ctx, "admin", "undeploy", "0")
	return err
}
