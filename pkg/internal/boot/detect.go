package boot

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/kargs"
	"github.com/mcagent/mcagent/pkg/plan"
)

const (
	grubName      = "grub"
	entriesName   = "bls"
	grubbyName    = "grubby"
	ostreeName    = "ostree"
	rpmOSTreeName = "rpm-ostree"
	bootcName     = "bootc"
	none          = "none"
)

// Backends lists the names that a host's settings may choose.
func Backends() []string {
	return []string{grubName, entriesName, grubbyName, ostreeName, rpmOSTreeName, bootcName, none}
}

// backend is nil for one that cannot be used here. All but one run the host's programs.
func (m *Manager) backend(name string) backend {
	if name == entriesName {
		return entries{m.host}
	} else if !m.host.Live() {
		return nil
	}
	switch name {
	case grubName:
		return grub{m.host}
	case grubbyName:
		return grubby{m.host}
	case ostreeName:
		return deployments{ostree{m.host}}
	case rpmOSTreeName:
		return deployments{rpmOSTree{m.host}}
	case bootcName:
		return deployments{bootc{m.host}}
	}
	return nil
}

func installed(h Host, program string) bool {
	_, err := h.LookPath(program)
	return err == nil
}

func (m *Manager) detect() string {
	h := m.host
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	switch deployed := h.Exists("/run/ostree-booted") || h.Exists("/ostree/repo"); {
	case !h.Live() && (deployed || installed(h, "update-grub") || installed(h, "grubby")):
		return none
	case deployed && installed(h, "bootc") && (bootc{h}).manages(ctx):
		return bootcName
	case deployed && installed(h, "rpm-ostree"):
		return rpmOSTreeName
	case deployed:
		return ostreeName
	case installed(h, "grubby"):
		return grubbyName
	case installed(h, "update-grub") && h.Exists(grubConfig):
		return grubName
	}
	if found, _ := readEntries(h); len(found) > 0 {
		return entriesName
	}
	return none
}

// backendFor names the backend for a change, or refuses it field by field.
func (m *Manager) backendFor(c plan.OSChange) (string, error) {
	name, err := m.name()
	if err != nil {
		return "", err
	}
	packages := !slices.Equal(c.From.Extensions, c.To.Extensions) || c.From.KernelType != c.To.KernelType
	if chosen, _ := m.chosen(); name == bootcName && chosen == "" && packages && installed(m.host, "rpm-ostree") {
		name = rpmOSTreeName
	}
	b := m.backend(name)
	_, images := b.(deployments)
	var fields []string
	for field, refused := range map[string]bool{
		"kernelArguments": argumentsChange(c) && (b == nil || name == bootcName && !installed(m.host, "rpm-ostree")),
		"osImageURL":      !images && (c.From.Image != c.To.Image || c.From.PinnedImage != c.To.PinnedImage),
		"extensions":      name != rpmOSTreeName && !slices.Equal(c.From.Extensions, c.To.Extensions),
		"kernelType":      name != rpmOSTreeName && c.From.KernelType != c.To.KernelType,
	} {
		if refused {
			fields = append(fields, field)
		}
	}
	slices.Sort(fields)
	switch {
	case b == nil:
		return "", unsupportedError{fields, "this host has no boot backend"}
	case fields != nil:
		return "", unsupportedError{fields, "this host's boot backend, " + name + ", has no way to"}
	}
	return name, nil
}

func argumentsChange(c plan.OSChange) bool {
	return !slices.Equal(c.From.KernelArguments, c.To.KernelArguments) || !slices.Equal(c.From.AbsentKernelArguments, c.To.AbsentKernelArguments)
}

type unsupportedError struct {
	fields []string
	why    string
}

func (u unsupportedError) Error() string {
	return "cannot change " + strings.Join(u.fields, ", ") + ": " + u.why
}
func (unsupportedError) Unwrap() error { return errors.ErrUnsupported }

// scriptCharacters may be read as script by a GRUB that boots an entry.
const scriptCharacters = "$;&|<>{}#'\"\\`"

// refuseCharacters refuses the arguments that would not reach the kernel as they are.
func refuseCharacters(os config.OS, backend, characters string) error {
	for _, arg := range os.KernelArguments {
		if i := strings.IndexAny(kargs.Unquote(arg), characters); i >= 0 {
			return fmt.Errorf("cannot set kernel argument %q: the %s backend cannot pass %q safely", arg, backend, kargs.Unquote(arg)[i])
		}
	}
	return nil
}

// updaters names the other programs that are set up to update the image.
func (m *Manager) updaters(ctx context.Context) (names []string) {
	if !m.host.Live() {
		return nil
	}
	active, _ := m.host.ActiveUnits(ctx) // only a warning depends on it
	for _, u := range [][2]string{
		{"zincati.service", "Zincati"}, {"update-engine.service", "update_engine"},
		{"bootc-fetch-apply-updates.timer", "bootc's timer"}, {"rpm-ostreed-automatic.timer", "rpm-ostree's timer"},
	} {
		if slices.Contains(active, u[0]) {
			names = append(names, u[1])
		}
	}
	return names
}
