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

func checkPackages(d deployment, os config.OS) error {
	if missing := lacking(layeredPackages(os), d.Packages); len(missing) > 0 {
		return fmt.Errorf("the booted deployment lacks %s", strings.Join(missing, ", "))
	}
	return nil
}

// lacking gives those of names that have does not.
func lacking(names, have []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(have, name) })
}
