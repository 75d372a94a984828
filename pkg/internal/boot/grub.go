package boot

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/kargs"
)

const (
	grubConfig = "/boot/grub/grub.cfg"
	grubCustom = "/boot/grub/custom.cfg"
	grubEnv    = "/boot/grub/grubenv"
	grubDropIn = "/etc/default/grub.d/zz-mcagent.cfg"
	// grubTrial is the menu with the new arguments, while grub.cfg still has the old ones.
	grubTrial = "/boot/grub/mcagent.cfg"
	trialID   = "mcagent-trial"
	// Where GRUB has a password, an entry without --unrestricted waits for it.
	// The other menu sees only exported variables. Without boot_once, and with
	// GRUB_SAVEDEFAULT=true, it would make this entry the default of each later boot.
	trialEntry = "menuentry 'Try the new kernel arguments' --unrestricted --id " + trialID +
		" { set boot_once=true; export boot_once; configfile $prefix/mcagent.cfg; }\n"
)

// grub keeps the arguments in a drop-in, which each later update-grub reads too.
type grub struct{ Host }

// detect asks an offline tree for no menu, since it may get one only when it is installed.
func (g grub) detect(context.Context) bool {
	return installed(g, "update-grub") && (g.Exists(grubConfig) || !g.Live())
}

// own reads the settings as update-grub does, less the drop-in.
func (g grub) own(ctx context.Context, _ []string, _ config.OS) ([]string, error) {
	out, err := g.Output(ctx, "sh", "-c", `for file in /etc/default/grub /etc/default/grub.d/*.cfg; do
		if [ -e "$file" ] && [ "$file" != "$0" ]; then . "$file" >&2; fi
	done; printf '%s %s' "$GRUB_CMDLINE_LINUX" "$GRUB_CMDLINE_LINUX_DEFAULT"`, grubDropIn)
	return config.SplitKernelArguments(string(out)), err
}

func (g grub) prepare(_ context.Context, r *record, _ func(string)) error {
	for _, arg := range r.To.AbsentKernelArguments {
		switch settable := kargs.Contains(r.OwnArguments, arg); {
		case settable && strings.Contains(arg, " "):
			return fmt.Errorf("cannot remove kernel argument %s: it has a space; take it out of /etc/default/grub", arg)
		case !settable && kargs.Contains(r.Running, arg) && !kargs.Contains(r.From.KernelArguments, arg):
			return fmt.Errorf("cannot remove kernel argument %s: it does not come from /etc/default/grub", arg)
		}
	}
	// GRUB puts a backslash before each of these, which the kernel keeps.
	return refuseCharacters(r.To, grubName, `'"\`)
}

// dropIn is a shell script that gives GRUB's script, so each argument is quoted for both.
func dropIn(own []string, os config.OS) string {
	if !kargs.Declared(os) {
		return ""
	}
	quote := func(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }
	text := "# Written by mcagent from the host's config. Do not edit.\n"
	if len(os.AbsentKernelArguments) > 0 {
		var patterns []string
		for _, arg := range os.AbsentKernelArguments {
			patterns = append(patterns, quote(arg))
		}
		text += `mcagent_without() (set -f; for word in $1; do case $word in ` + strings.Join(patterns, "|") + `) ;; *) printf '%s ' "$word" ;; esac; done)
GRUB_CMDLINE_LINUX=$(mcagent_without "$GRUB_CMDLINE_LINUX")
GRUB_CMDLINE_LINUX_DEFAULT=$(mcagent_without "$GRUB_CMDLINE_LINUX_DEFAULT")
`
	}
	var words []string
	for _, arg := range kargs.Added(own, os) {
		if arg = kargs.Unquote(arg); strings.ContainsAny(arg, scriptCharacters+" *?[]()") {
			arg = quote(arg)
		}
		words = append(words, arg)
	}
	// These come last, and stay out of the recovery entries.
	return text + `GRUB_CMDLINE_LINUX_DEFAULT="$GRUB_CMDLINE_LINUX_DEFAULT "` + quote(strings.Join(words, " ")) + "\n"
}

func (g grub) apply(ctx context.Context, r *record) error {
	if err := write(g, grubDropIn, dropIn(r.OwnArguments, r.To)); err != nil {
		return err
	}
	if !g.canBootOnce(ctx) {
		return g.generate(ctx, grubConfig)
	}
	if err := g.generate(ctx, grubTrial); err != nil || !g.Exists(grubTrial) {
		return err
	}
	if err := g.setTrialEntry(trialEntry); err != nil {
		return err
	}
	_, err := g.Output(ctx, "grub-editenv", grubEnv, "set", "next_entry="+trialID)
	return err
}

// canBootOnce reports whether GRUB will read the entry, and can note that it has used it.
func (g grub) canBootOnce(ctx context.Context) bool {
	menu, _ := read(g, grubConfig)
	if !strings.Contains(menu, "save_env next_entry") || !strings.Contains(menu, "custom.cfg") {
		return false
	}
	filesystem, err := g.Output(ctx, "grub-probe", "--target=fs", grubConfig)
	layers, layersErr := g.Output(ctx, "grub-probe", "--target=abstraction", grubConfig)
	return err == nil && layersErr == nil && strings.TrimSpace(string(layers)) == "" &&
		slices.Contains([]string{"ext2", "xfs", "fat"}, strings.TrimSpace(string(filesystem)))
}

func (g grub) commit(ctx context.Context, r *record) error { return g.setDefault(ctx, r, r.To) }
func (g grub) revert(ctx context.Context, r *record) error { return g.setDefault(ctx, r, r.From) }

// setDefault makes os what each later boot has.
func (g grub) setDefault(ctx context.Context, r *record, os config.OS) error {
	if err := write(g, grubDropIn, dropIn(r.OwnArguments, os)); err != nil {
		return err
	}
	if err := g.generate(ctx, grubConfig); err != nil {
		return err
	}
	env, _ := read(g, grubEnv)
	if strings.Contains(env, "next_entry="+trialID) {
		if _, err := g.Output(ctx, "grub-editenv", grubEnv, "unset", "next_entry"); err != nil {
			return err
		}
	}
	// A trial entry of an earlier release may have been saved as the way to the default.
	if _, rest, saved := strings.Cut(env, "\nsaved_entry="+trialID+">"); saved {
		entry, _, _ := strings.Cut(rest, "\n")
		if _, err := g.Output(ctx, "grub-editenv", grubEnv, "set", "saved_entry="+entry); err != nil {
			return err
		}
	}
	return errors.Join(g.setTrialEntry(""), write(g, grubTrial, ""))
}

// setTrialEntry leaves the host's own entries in the file as they are.
func (g grub) setTrialEntry(entry string) error {
	text, err := read(g, grubCustom)
	ours := func(line string) bool { return strings.Contains(line, "--id "+trialID+" ") }
	if err != nil || entry == "" && !ours(text) {
		return err
	}
	text = strings.Join(slices.DeleteFunc(slices.Collect(strings.Lines(text)), ours), "")
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	return write(g, grubCustom, text+entry)
}

// generate goes through a new file: update-grub writes in place, which a power cut can tear.
func (g grub) generate(ctx context.Context, menu string) error {
	const made = "/boot/grub/mcagent.made"
	if err := write(g, made, ""); err != nil {
		return err
	}
	// A site's own update-grub may take no flags, and has then written grub.cfg.
	if _, err := g.Output(ctx, "update-grub", "-o", made); err != nil || !g.Exists(made) {
		return err
	}
	from, err := g.Path(made)
	to, toErr := g.Path(menu)
	if err := errors.Join(err, toErr); err != nil {
		return err
	}
	g.Sync()
	return os.Rename(from, to)
}
