package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcagent/mcagent/pkg/internal/display"
)

func (a *app) addRootFlags(root *cobra.Command) {
	f := root.PersistentFlags()
	f.StringVar(&a.root, "root", "", "work on the offline tree in `dir`, and never on the running system")
	f.StringVar(&a.rootMount, "root-mount", "", "work on the live host whose root is mounted at `dir`")
	_ = root.MarkPersistentFlagDirname("root")
	_ = root.MarkPersistentFlagDirname("root-mount")
}

// checkRootFlags makes --root and --root-mount absolute.
func (a *app) checkRootFlags(cmd *cobra.Command, _ []string) error {
	if a.root != "" && a.rootMount != "" {
		return usageError(cmd, errors.New("cannot use --root and --root-mount together"))
	}
	for name, dir := range map[string]*string{"root": &a.root, "root-mount": &a.rootMount} {
		if !cmd.Flags().Changed(name) {
			continue
		}
		// An unset shell variable must not turn a run on a tree into one on this host.
		if *dir == "" {
			return fmt.Errorf("cannot use --%s with an empty directory name", name)
		}
		abs, err := filepath.Abs(*dir)
		if err != nil {
			return fmt.Errorf("cannot use --%s: %w", name, err)
		}
		if info, err := os.Stat(abs); err != nil {
			return fmt.Errorf("cannot use --%s: %w", name, err)
		} else if !info.IsDir() {
			return fmt.Errorf("cannot use --%s: %s is not a directory", name, abs)
		}
		*dir = abs
	}
	return nil
}

// rootDir is where this process sees the managed host's "/".
func (a *app) rootDir() string { return cmp.Or(a.root, a.rootMount, "/") }

func (a *app) addIgnoreWindowFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&a.ignoreWindow, "ignore-window", false, "drain and reboot outside the maintenance windows; blockers, lock and drain still hold")
}

// The values of -o.
const (
	formatText     = "text"
	formatJSON     = "json"
	formatMarkdown = "markdown"
	formatYAML     = "yaml"
)

// addOutputFlag gives cmd the flag -o, with text and json unless formats are
// named. a.output stays empty for the first, which is the default.
func (a *app) addOutputFlag(cmd *cobra.Command, formats ...string) {
	if len(formats) == 0 {
		formats = []string{formatText, formatJSON}
	}
	cmd.Flags().VarP(&formatFlag{&a.output, formats}, "output", "o", "output format: "+strings.Join(formats, ", "))
	completeWith(cmd, "output", formats...)
}

func completeWith(cmd *cobra.Command, flag string, values ...string) {
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
}

type formatFlag struct {
	dst     *string
	allowed []string
}

func (f *formatFlag) Type() string   { return "format" }
func (f *formatFlag) String() string { return cmp.Or(*f.dst, f.allowed[0]) }

func (f *formatFlag) Set(s string) error {
	if !slices.Contains(f.allowed, s) {
		return fmt.Errorf("use one of %s", strings.Join(f.allowed, ", "))
	}
	*f.dst = s
	return nil
}

// wantsJSON reports whether -o json was given.
func (a *app) wantsJSON() bool { return a.output == formatJSON }

// printJSON writes v as the command's result.
func (a *app) printJSON(v any) error { return display.JSON(a.stdout, v) }
