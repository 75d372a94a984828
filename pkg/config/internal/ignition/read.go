package ignition

import (
	"strconv"
	"strings"

	"github.com/mcagent/mcagent/pkg/config/internal/schema"
	"github.com/mcagent/mcagent/pkg/internal/document"
)

// Minor versions of spec 3.
const (
	Latest = 6
	// SpecialModeBits is the first to honour setuid, setgid and sticky.
	SpecialModeBits = 6
)

const supported = "2.0.0 to 2.4.0 and 3.0.0 to 3.6.0"

// Read checks config and turns it, in place, into a tree of the latest spec
// that has no version. The tree is of no use if r gains an error.
func Read(r *document.Report, config *document.Node) {
	version := config.Find("ignition").Find("version")
	if version.Empty() {
		readUnversioned(r, config)
		return
	}
	major, minor, ok := ParseVersion(version.Text)
	switch {
	case ok && major == 3 && minor <= Latest:
		Check(r, config, minor)
	case ok && major == 2 && minor <= 4:
		readSpec2(r, config)
	default:
		r.Errorf(version, "Ignition version %s is not supported; use one of %s", QuoteWord(version.Text), supported)
	}
}

// readUnversioned accepts the empty skeleton that clusters store for a
// MachineConfig which has no Ignition config.
func readUnversioned(r *document.Report, config *document.Node) {
	if config.Empty() && config.Source().MachineConfig {
		config.Kind, config.Kids = document.Map, nil
		return
	}
	if config.Kind != document.Map {
		r.Errorf(config, "expected a mapping, found %s", config.Kind)
		return
	}
	r.Errorf(config, "ignition.version is missing; use one of %s", supported)
}

// Check is Read for a config that is known to be of spec 3.minor.
func Check(r *document.Report, config *document.Node, minor int) {
	c := schema.Checker{Report: r, Minor: minor}
	c.Check(Schema(), config)
}

// ParseVersion reads a stable version, such as 3.2.0 or 3.2.
func ParseVersion(text string) (major, minor int, ok bool) {
	parts := strings.Split(strings.TrimSpace(text), ".")
	if len(parts) != 2 && (len(parts) != 3 || parts[2] != "0") {
		return 0, 0, false
	}
	first, err1 := strconv.ParseUint(parts[0], 10, 8)
	second, err2 := strconv.ParseUint(parts[1], 10, 8)
	return int(first), int(second), err1 == nil && err2 == nil
}

// QuoteWord quotes what stands where a version or a kind should, if it may be one.
func QuoteWord(text string) string {
	if len(text) > 32 || strings.ContainsAny(text, " \n") {
		return "(unreadable)"
	}
	return strconv.Quote(text)
}
