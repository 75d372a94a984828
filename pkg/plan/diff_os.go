package plan

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/kargs"
	"github.com/mcagent/mcagent/pkg/policy"
)

// checkFrozen records the first-boot fields of a host's first config, and refuses a later change.
func (d *differ) checkFrozen() error {
	if d.Facts.First {
		d.ledger.Frozen = maps.Clone(d.To.Frozen)
		for _, field := range sortedKeys(d.To.Frozen) {
			d.warn("%s is not applied: it is taken as already provisioned, and cannot change later", field)
		}
		return nil
	}
	d.ledger.Frozen = maps.Clone(d.Facts.Ledger.Frozen)
	const reason = "only a host's first boot can change it"
	for _, field := range sortedKeys(d.To.Frozen) {
		if d.To.Frozen[field] != d.ledger.Frozen[field] {
			return &UnreconcilableError{Field: field, Reason: reason}
		}
	}
	for _, field := range sortedKeys(d.From.Frozen) {
		if _, kept := d.To.Frozen[field]; kept {
			continue
		}
		// A config that declares nothing is how one removes all, so it must pass.
		if d.To.Digest() != (&config.Resolved{}).Digest() {
			return &UnreconcilableError{Field: field, Reason: reason}
		}
		d.warn("%s is not undone: what it provisioned stays", field)
	}
	return nil
}

// diffOS names the changes that only a boot brings about, and that of the ignition section.
func (d *differ) diffOS() *OSChange {
	from, to, boot := d.From.OS, d.To.OS, d.Facts.Boot
	add := func(kind policy.Kind, name string, was, is, already bool, details ...string) {
		c := policy.Change{Kind: kind, Name: name, Op: opOf(was, is), Details: details}
		switch {
		case already:
			c.Effect = inertEffect(c.Op)
		case !was:
			c.Effect = policy.Create
		case !is:
			c.Effect = policy.Restore
		default:
			c.Effect = policy.Update
		}
		d.changes = append(d.changes, c)
	}
	if d.From.Ignition != d.To.Ignition {
		add(policy.KindIgnition, "ignition", d.From.Ignition != "", d.To.Ignition != "", d.Facts.First)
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
		add(policy.KindFIPS, "fips", from.FIPS, to.FIPS, d.Facts.First && d.kernelIsFIPS())
	}
	if reflect.DeepEqual(normalOS(from), normalOS(to)) {
		return nil
	}
	return &OSChange{From: from, To: to}
}

// normalOS makes each empty list nil.
func normalOS(os config.OS) config.OS {
	for _, list := range [...]*[]string{&os.KernelArguments, &os.AbsentKernelArguments, &os.Extensions} {
		if len(*list) == 0 {
			*list = nil
		}
	}
	return os
}

func (d *differ) kernelIsFIPS() bool {
	text, _ := d.before.tryRead("/proc/sys/crypto/fips_enabled")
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
