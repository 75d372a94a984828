package cli

import (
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
func (a *app) rootDir() string {
	switch {
	case a.root != "":
		return a.root
	case a.rootMount != "":
		return a.rootMount
	}
	return "/"
}

func (a *app) addIgnoreWindowFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&a.ignoreWindow, "ignore-window", false, "drain and reboot outside the maintenance windows; blockers, lock and drain still hold")
}

// format is a value of -o.
type format string

const (
	formatText     format = "text"
	formatJSON     format = "json"
	formatMarkdown format = "markdown"
	formatYAML     format = "yaml"
)

// addOutputFlag gives cmd the flag -o, with text and json unless formats are
// named. a.output stays empty for the first, which is the default.
func (a *app) addOutputFlag(cmd *cobra.Command, formats ...format) {
	if len(formats) == 0 {
		formats = []format{formatText, formatJSON}
	}
	v := &formatFlag{dst: &a.output}
	for _, f := range formats {
		v.allowed = append(v.allowed, string(f))
	}
	cmd.Flags().VarP(v, "output", "o", "output format: "+strings.Join(v.allowed, ", "))
	completeWith(cmd, "output", v.allowed...)
}

func completeWith(cmd *cobra.Command, flag string, values ...string) {
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
}

type formatFlag struct {
	dst     *format
	allowed []string
}

func (f *formatFlag) Type() string { return "format" }

func (f *formatFlag) String() string {
	if *f.dst == "" {
		return f.allowed[0]
	}
	return string(*f.dst)
}

func (f *formatFlag) Set(s string) error {
	if !slices.Contains(f.allowed, s) {
		return fmt.Errorf("use one of %s", strings.Join(f.allowed, ", "))
	}
	*f.dst = format(s)
	return nil
}

// wantsJSON reports whether -o json was given.
func (a *app) wantsJSON() bool { return a.output == formatJSON }

// printJSON writes v as the command's result.
func (a *app) printJSON(v any) error { return display.JSON(a.stdout, v) }
