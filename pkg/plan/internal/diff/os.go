package diff

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/kargs"
	"github.com/mcagent/mcagent/pkg/plan/internal/desired"
	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
	"github.com/mcagent/mcagent/pkg/policy"
)

// checkFrozen records the first-boot fields of a host's first config, and refuses a later change.
func checkFrozen(s *desired.State) error {
	if s.Facts.First || s.Facts.MayBeFirst {
		s.Ledger.Frozen = maps.Clone(s.To.Frozen)
		for _, field := range slices.Sorted(maps.Keys(s.To.Frozen)) {
			s.Warn("%s is not applied: it is taken as already provisioned, and cannot change later", field)
		}
		return nil
	}
	s.Ledger.Frozen = maps.Clone(s.Facts.Ledger.Frozen)
	const reason = "only a host's first boot can change it"
	for _, field := range slices.Sorted(maps.Keys(s.To.Frozen)) {
		if s.To.Frozen[field] != s.Ledger.Frozen[field] {
			return &model.UnreconcilableError{Field: field, Reason: reason}
		}
	}
	for _, field := range slices.Sorted(maps.Keys(s.From.Frozen)) {
		if _, kept := s.To.Frozen[field]; kept {
			continue
		}
		// A config that declares nothing is how one removes all, so it must pass.
		if !model.DeclaresNothing(s.To) {
			return &model.UnreconcilableError{Field: field, Reason: reason}
		}
		s.Warn("%s is not undone: what it provisioned stays", field)
	}
	return nil
}

// osChanges names the changes that only a boot brings about, and that of the ignition section.
func osChanges(s *desired.State) (changes []policy.Change) {
	from, to, boot := s.From.OS, s.To.OS, s.Facts.Boot
	add := func(kind policy.Kind, name string, was, is, already bool, details ...string) {
		c := policy.Change{Kind: kind, Name: name, Op: model.OpOf(was, is), Details: details}
		switch {
		case already:
			c.Effect = model.InertEffect(c.Op)
		case !was:
			c.Effect = policy.Create
		case !is:
			c.Effect = policy.Restore
		default:
			c.Effect = policy.Update
		}
		changes = append(changes, c)
	}
	if s.From.Ignition != s.To.Ignition {
		add(policy.KindIgnition, "ignition", s.From.Ignition != "", s.To.Ignition != "", s.Facts.First)
	}
	if !slices.EqualFunc(from.KernelArguments, to.KernelArguments, kargs.Equal) ||
		!slices.EqualFunc(from.AbsentKernelArguments, to.AbsentKernelArguments, kargs.Equal) {
		already := boot.Cmdline != nil && kargs.Satisfied(boot.Cmdline, boot.OwnArguments, from, to)
		add(policy.KindKernelArguments, "kernelArguments", kargs.Declared(from), kargs.Declared(to), already, argumentDetails(from, to)...)
	}
	if old, image := cmp.Or(from.PinnedImage, from.Image), cmp.Or(to.PinnedImage, to.Image); old != image {
		add(policy.KindOSImage, "osImageURL", old != "", image != "", slices.Contains(boot.Images, image), transition(old, image, "the host's own"))
	}
	if !slices.Equal(from.Extensions, to.Extensions) {
		add(policy.KindExtensions, "extensions", len(from.Extensions) > 0, len(to.Extensions) > 0, false,
			listDetails(from.Extensions, to.Extensions, "add ", "remove ")...)
	}
	if from.KernelType != to.KernelType {
		add(policy.KindKernelType, "kernelType", from.KernelType != "", to.KernelType != "", false, transition(from.KernelType, to.KernelType, "default"))
	}
	if from.FIPS != to.FIPS {
		add(policy.KindFIPS, "fips", from.FIPS, to.FIPS, s.Facts.First && kernelIsFIPS(s.Before))
	}
	return changes
}

// normalOS makes each empty list nil.
func normalOS(os config.OS) config.OS {
	for _, list := range [...]*[]string{&os.KernelArguments, &os.AbsentKernelArguments, &os.Extensions, &os.Packages} {
		if len(*list) == 0 {
			*list = nil
		}
	}
	return os
}

func kernelIsFIPS(host *hostview.View) bool {
	text, _ := host.TryRead("/proc/sys/crypto/fips_enabled")
	return strings.TrimSpace(string(text)) == "1"
}

func transition(from, to, unset string) string {
	return cmp.Or(from, unset) + " -> " + cmp.Or(to, unset)
}

func argumentDetails(from, to config.OS) []string {
	details := slices.Concat(
		listDetails(from.KernelArguments, to.KernelArguments, "add ", "remove "),
		listDetails(from.AbsentKernelArguments, to.AbsentKernelArguments, "forbid ", "allow "))
	if len(details) == 0 {
		return []string{"order"}
	}
	return details
}

// listDetails names what a list loses and then what it gains. Repeats count.
func listDetails(from, to []string, gain, lose string) []string {
	var details []string
	surplus := func(list, other []string, verb string) {
		count := map[string]int{}
		for _, element := range other {
			count[element]++
		}
		for _, element := range list {
			if count[element]--; count[element] < 0 {
				details = append(details, verb+element)
			}
		}
	}
	surplus(from, to, lose)
	surplus(to, from, gain)
	return details
}
