package boot

import (
	"strings"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/source/registry"
)

// image is a container image, or an OSTree ref.
type image struct {
	// Ref has no transport. Digest is what it stands for, if that is known: a manifest's, or a commit.
	Ref    string `json:"ref"`
	Digest string `json:"digest,omitempty"`
	// Origin is how the backend spelled a booted one.
	Origin string `json:"origin,omitempty"`
}

func imageOf(os config.OS) image {
	if _, digest, ok := strings.Cut(os.PinnedImage, "@"); ok {
		return image{Ref: os.PinnedImage, Digest: digest}
	}
	return image{Ref: os.Image, Digest: os.PinnedImage}
}

// names gives each spelling that a config may have for the image.
func (i image) names() []string {
	if registry.IsImage(i.Ref) {
		return []string{i.Ref, registry.Repository(i.Ref) + "@" + i.Digest}
	}
	return []string{i.Ref, i.Digest}
}

// is goes by the name too, since a host records the digest of one platform's manifest, not of the index.
func (i image) is(booted image) bool {
	return i.Digest != "" && i.Digest == booted.Digest || i.Ref == booted.Ref && (i.Digest == "" || registry.IsImage(i.Ref))
}

// inContainer tells a container image from an OSTree ref, for rpm-ostree and bootc.
func (i image) inContainer() bool { return i.Origin != "" || registry.IsImage(i.Ref) }

// reference is a container image as rpm-ostree and bootc know it.
type reference struct{ check, transport, name string }

// The checks of a signature. The last is followed by a colon and the OSTree remote that has the keys.
const (
	noCheck     = "ostree-unverified-image"
	policyCheck = "ostree-image-signed"
	remoteCheck = "ostree-remote-image"
)

const registryTransport = "registry"

// reference spells the image for a host that has booted another, whose check of signatures stays.
func (i image) reference(booted image) reference {
	switch {
	case i.Origin != "":
		return parseReference(i.Origin)
	case booted.Origin != "":
		return reference{parseReference(booted.Origin).check, registryTransport, i.Ref}
	}
	return reference{noCheck, registryTransport, i.Ref}
}

func parseReference(text string) reference {
	check, rest, _ := strings.Cut(text, ":")
	check, short := strings.CutSuffix(check, "-registry")
	if short {
		check += "-image"
	}
	if check == remoteCheck {
		remote, after, _ := strings.Cut(rest, ":")
		check, rest = check+":"+remote, after
	}
	if name, ok := strings.CutPrefix(rest, "docker://"); ok || short {
		return reference{check, registryTransport, name}
	}
	transport, name, _ := strings.Cut(rest, ":")
	return reference{check, transport, name}
}

func (r reference) String() string {
	switch {
	case r.transport != registryTransport:
		return r.check + ":" + r.transport + ":" + r.name
	case r.check == noCheck:
		return "ostree-unverified-registry:" + r.name
	}
	return r.check + ":docker://" + r.name
}
