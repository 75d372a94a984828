package boot

import (
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/mcagent/mcagent/pkg/config"
)

//go:embed packages.yaml
var packagesYAML []byte

type packageTable struct{ Extensions, Kernels map[string][]string }

var packages = sync.OnceValue(func() (table packageTable) {
	if err := yaml.Unmarshal(packagesYAML, &table); err != nil {
		panic(err)
	}
	return table
})

func checkChoices(os config.OS) error {
	for _, name := range os.Extensions {
		if packages().Extensions[name] == nil {
			return fmt.Errorf("there is no extension %s; there are %s", name, strings.Join(slices.Sorted(maps.Keys(packages().Extensions)), ", "))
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

func extensionPackages(os config.OS) (names []string) {
	for _, name := range os.Extensions {
		names = append(names, packages().Extensions[name]...)
	}
	return names
}

func layeredPackages(os config.OS) []string {
	return slices.Concat(packages().Kernels[os.KernelType], extensionPackages(os))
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
