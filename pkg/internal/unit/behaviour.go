package unit

import (
	"cmp"
	"slices"
	"strings"
)

// Behaviour gives the settings that matter to a running unit, in one order.
func (u *Unit) Behaviour() Settings {
	settings := slices.DeleteFunc(slices.Clone(u.Settings), func(s Setting) bool {
		return s.Section == "Install" || strings.HasPrefix(s.Section, "X-") || strings.HasPrefix(s.Key, "X-") ||
			s.Section == "Unit" && (s.Key == "Description" || s.Key == "Documentation")
	})
	slices.SortStableFunc(settings, func(a, b Setting) int {
		return cmp.Or(strings.Compare(a.Section, b.Section), strings.Compare(a.Key, b.Key))
	})
	return settings
}

// Flags gives the words of a unit that may be flags of its program.
func (u *Unit) Flags() []string {
	return strings.Fields(strings.Join(slices.Concat(u.Values("Service", "Environment"), u.Values("Service", "ExecStart")), " "))
}

// LacksReload reports whether a unit is known to have no reload. Someone's own
// unit for a server, or a quadlet of its name, often has none.
func (u *Unit) LacksReload() bool {
	return u.Exists() && u.Value("Service", "ExecReload")+u.Value("Container", "ReloadCmd")+u.Value("Container", "ReloadSignal") == "" &&
		!strings.HasSuffix(u.Value("Service", "Type"), "-reload")
}
