package boot

import (
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/config"
)

// The packages that each extension and each kernel type stands for, on rpm-ostree hosts.
var (
	extensions = map[string][]string{
		"ipsec":                {"NetworkManager-libreswan", "libreswan", "openvswitch3.5-ipsec"},
		"kerberos":             {"krb5-workstation", "libkadm5"},
		"kernel-devel":         {"kernel-devel", "kernel-headers"},
		"sandboxed-containers": {"kata-containers"},
		"sysstat":              {"sysstat"},
		"two-node-ha":          {"pacemaker", "pcs", "fence-agents-all"},
		"usbguard":             {"usbguard"},
	}
	kernels = map[string][]string{
		"default":   {"kernel", "kernel-core", "kernel-modules", "kernel-modules-core", "kernel-modules-extra"},
		"realtime":  {"kernel-rt-core", "kernel-rt-modules", "kernel-rt-modules-extra"},
		"64k-pages": {"kernel-64k-core", "kernel-64k-modules", "kernel-64k-modules-core", "kernel-64k-modules-extra"},
	}
)

func checkChoices(os config.OS) error {
	for _, name := range os.Extensions {
		if extensions[name] == nil {
			return fmt.Errorf("there is no extension %s; there are %s", name, strings.Join(slices.Sorted(maps.Keys(extensions)), ", "))
		}
	}
	switch {
	case os.KernelType != "" && slices.Contains(os.Extensions, "kernel-devel"):
		return errors.New("the extension kernel-devel is only for the default kernel")
	case os.KernelType == "64k-pages" && runtime.GOARCH != "arm64":
		return errors.New("the kernel type 64k-pages is only for aarch64")
	}
	return nil
}

// extensionPackages gives all that is layered but the kernel.
func extensionPackages(os config.OS) (names []string) {
	for _, name := range os.Extensions {
		names = append(names, extensions[name]...)
	}
	return append(names, os.Packages...)
}

func layeredPackages(os config.OS) []string {
	return slices.Concat(kernels[os.KernelType], extensionPackages(os))
}

// dropped gives the packages that only the old config wants. Those that the host had first stay.
func (r *record) dropped() []string {
	return lacking(layeredPackages(r.From), slices.Concat(layeredPackages(r.To), r.OwnPackages))
}

func (r *record) checkPackages(d deployment) error {
	if missing := lacking(layeredPackages(r.To), d.Packages); len(missing) > 0 {
		return fmt.Errorf("the booted deployment lacks %s", strings.Join(missing, ", "))
	}
	if left := among(r.dropped(), d.Packages); len(left) > 0 {
		return fmt.Errorf("the booted deployment still has %s", strings.Join(left, ", "))
	}
	return nil
}

// among gives those of names that have has too.
func among(names, have []string) []string { return lacking(names, lacking(names, have)) }

// lacking gives those of names that have does not.
func lacking(names, have []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(have, name) })
}
