// Package settings reads /etc/mcagent/settings.yaml.
package settings

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/mcagent/mcagent/pkg/internal/boot"
	"github.com/mcagent/mcagent/pkg/internal/daemon/fleetlock"
	"github.com/mcagent/mcagent/pkg/internal/daemon/window"
	"github.com/mcagent/mcagent/pkg/internal/host"
	"github.com/mcagent/mcagent/pkg/policy"
)

// Path is where a host keeps its settings.
const Path = "/etc/mcagent/settings.yaml"

// The values of Settings.Reboot.
const (
	// RebootAuto has the daemon drain and reboot the host.
	RebootAuto = "auto"
	// RebootExternal leaves the reboot to whoever watches /var/run/reboot-required.
	RebootExternal = "external"
)

// Off is the Metrics.Listen that serves nothing.
const Off = "off"

// Settings is how one host's agent behaves.
type Settings struct {
	// Roles pick the fragments of config.d.
	Roles []string `yaml:"roles"`
	// Policy is the name of a built-in policy, or a file.
	Policy      string            `yaml:"policy"`
	ObserveOnly bool              `yaml:"observeOnly"`
	Reboot      string            `yaml:"reboot"`
	Retry       Retry             `yaml:"retry"`
	WindowSpecs []window.Spec     `yaml:"windows"`
	Blockers    []Command         `yaml:"blockers"`
	Lock        *fleetlock.Client `yaml:"lock"`
	Hooks       Hooks             `yaml:"hooks"`
	// Recheck is how often a blocker or a refused lock is asked again.
	Recheck time.Duration `yaml:"recheck"`
	Drift   Drift         `yaml:"drift"`
	Metrics Metrics       `yaml:"metrics"`
	// BootBackend is empty to have it detected.
	BootBackend string `yaml:"bootBackend"`

	// Windows is WindowSpecs, parsed.
	Windows window.Set `yaml:"-"`
}

// Retry shapes the back-off after a failure.
type Retry struct {
	Initial time.Duration `yaml:"initial"`
	Max     time.Duration `yaml:"max"`
	// DisruptiveTries is how often one target may be rolled back after a drain
	// or a reboot before the daemon stops trying it.
	DisruptiveTries int `yaml:"disruptiveTries"`
}

// Command is an argument list that runs on the host, with no shell.
type Command struct {
	Command []string      `yaml:"command"`
	Timeout time.Duration `yaml:"timeout"`
}

// Hooks take a host out of service and put it back.
type Hooks struct {
	Drain   *Command `yaml:"drain"`
	Undrain *Command `yaml:"undrain"`
}

// Drift says what is done about changes made by hand.
type Drift struct {
	// Default is for what no rule of the policy decides.
	Default policy.DriftMode `yaml:"default"`
	// Interval is how often all is checked, whatever inotify says.
	Interval time.Duration `yaml:"interval"`
}

// Metrics says where metrics and health are served.
type Metrics struct {
	Listen string `yaml:"listen"`
}

// Default is the settings of a host that has no file.
func Default() *Settings {
	return &Settings{
		Reboot:  RebootAuto,
		Retry:   Retry{Initial: 10 * time.Second, Max: 10 * time.Minute, DisruptiveTries: 2},
		Recheck: 30 * time.Second,
		Drift:   Drift{Default: policy.DriftReport, Interval: time.Hour},
		Metrics: Metrics{Listen: "127.0.0.1:8797"},
	}
}

// Load reads a host's settings, or gives the default if it has none.
func Load(h *host.Host) (*Settings, error) {
	data, err := h.ReadFile(Path)
	if errors.Is(err, fs.ErrNotExist) && !isLink(h) {
		return Default(), nil
	}
	var s *Settings
	if err == nil {
		s, err = Parse(data)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", Path, err)
	}
	return s, nil
}

// isLink tells a dangling link, whose windows would be lost, from no file at all.
func isLink(h *host.Host) bool {
	dir, err := h.Path(path.Dir(Path))
	if err == nil {
		_, err = os.Readlink(filepath.Join(dir, path.Base(Path)))
	}
	return err == nil
}

// Parse reads settings. An unknown key is an error: a misspelt window would
// otherwise allow a reboot at any time.
func Parse(data []byte) (*Settings, error) {
	s := Default()
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	decoder.KnownFields(true)
	if err := decoder.Decode(s); err != nil && !errors.Is(err, io.EOF) {
		return nil, plain(err)
	}
	if err := decoder.Decode(new(yaml.Node)); !errors.Is(err, io.EOF) {
		return nil, errors.New("there is more than one YAML document")
	}
	if err := s.check(); err != nil {
		return nil, err
	}
	return s, nil
}

// plain rewords the decoder's first complaint without Go's type names, and
// without the value, which may be a secret.
func plain(err error) error {
	typeErr, ok := errors.AsType[*yaml.TypeError](err)
	if !ok {
		return err
	}
	text := typeErr.Errors[0]
	for _, r := range [][2]string{
		{`field (.*) not found in type .*`, `unknown key "$1"`},
		{`(?s)cannot unmarshal .* into time\.Duration`, `expected a duration such as 30s or 10m`},
		{`(?s)cannot unmarshal .* into \[\].*`, `expected a list, such as [a, b]`},
		{`(?s)cannot unmarshal .* into \w+\.\w+$`, `expected keys with values`},
		{`(?s)cannot unmarshal .* into (\w+)$`, `expected a value of type $1`},
	} {
		text = regexp.MustCompile(r[0]).ReplaceAllString(text, r[1])
	}
	return errors.New(text)
}

func (s *Settings) check() error {
	switch {
	case s.Reboot != RebootAuto && s.Reboot != RebootExternal:
		return fmt.Errorf("reboot: %q is neither %s nor %s", s.Reboot, RebootAuto, RebootExternal)
	case s.Retry.Initial <= 0 || s.Retry.Max <= 0:
		return errors.New("retry: initial and max must be above zero")
	case s.Retry.DisruptiveTries < 1:
		return errors.New("retry.disruptiveTries: must be at least 1")
	case s.Recheck <= 0:
		return errors.New("recheck: must be above zero")
	case s.Drift.Default != policy.DriftReport && s.Drift.Default != policy.DriftRepair && s.Drift.Default != policy.DriftBlock:
		return fmt.Errorf("drift.default: %q is not report, repair or block", s.Drift.Default)
	case s.BootBackend != "" && !slices.Contains(boot.Backends(), s.BootBackend):
		return fmt.Errorf("bootBackend: %q is not one of %s", s.BootBackend, strings.Join(boot.Backends(), ", "))
	case s.Drift.Interval <= 0:
		return errors.New("drift.interval: must be above zero")
	}
	if _, _, err := net.SplitHostPort(s.Metrics.Listen); err != nil && s.Metrics.Listen != Off {
		return fmt.Errorf("metrics.listen: %q is neither HOST:PORT nor %s", s.Metrics.Listen, Off)
	}
	for i, spec := range s.WindowSpecs {
		w, err := window.Parse(spec)
		if err != nil {
			return fmt.Errorf("windows[%d]: %w", i, err)
		}
		s.Windows = append(s.Windows, w)
	}
	if s.Lock != nil {
		if err := s.Lock.Validate(); err != nil {
			return fmt.Errorf("lock.%w", err)
		}
	}
	errs := []error{s.Hooks.Drain.check("hooks.drain", 10*time.Minute), s.Hooks.Undrain.check("hooks.undrain", 10*time.Minute)}
	for i := range s.Blockers {
		errs = append(errs, s.Blockers[i].check(fmt.Sprintf("blockers[%d]", i), time.Minute))
	}
	return errors.Join(errs...)
}

func (c *Command) check(field string, defaultTimeout time.Duration) error {
	switch {
	case c == nil:
	case len(c.Command) == 0 || c.Command[0] == "":
		return fmt.Errorf("%s.command: names no program", field)
	case c.Timeout < 0:
		return fmt.Errorf("%s.timeout: must be above zero", field)
	case c.Timeout == 0:
		c.Timeout = defaultTimeout
	}
	return nil
}
