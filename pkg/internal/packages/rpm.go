package packages

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/internal/atomicfile"
	"github.com/mcagent/mcagent/pkg/plan"
)

// foreignArch is the one architecture whose packages rpm installs beside the host's own.
const foreignArch = ".i686"

func nativeArch() string {
	return "." + cmp.Or(map[string]string{"amd64": "x86_64", "arm64": "aarch64", "386": "i686"}[runtime.GOARCH], runtime.GOARCH)
}

// specOf names a package for rpm and dnf.
func specOf(p plan.Package) string {
	if p.Version == "" {
		return p.Name
	}
	if name, foreign := strings.CutSuffix(p.Name, foreignArch); foreign {
		return name + "-" + p.Version + foreignArch
	}
	return p.Name + "-" + p.Version
}

func (d dnf) databaseDir(ctx context.Context) (string, error) {
	out, err := d.Output(ctx, "rpm", "--eval", "%{_dbpath}")
	if err != nil {
		return "", err
	}
	return d.Resolve(strings.TrimSpace(string(out)))
}

func (d dnf) ask(ctx context.Context, args ...string) (string, error) {
	out, err := d.Output(ctx, append([]string{"rpm", "--query", "--nodigest", "--nosignature"}, args...)...)
	return string(out), err
}

// query lists the packages that some arguments of `rpm --query` select.
func (d dnf) query(ctx context.Context, selection ...string) (found []plan.Package, err error) {
	out, err := d.ask(ctx, append([]string{"--queryformat", `%{NAME} %|EPOCH?{%{EPOCH}:}:{}|%{VERSION}-%{RELEASE} .%{ARCH}\n`}, selection...)...)
	for line := range strings.Lines(out) {
		// rpm lists each trusted key as a package.
		if words := strings.Fields(line); len(words) == 3 && words[0] != "gpg-pubkey" {
			p := plan.Package{Name: words[0], Version: strings.TrimPrefix(words[1], "0:")}
			if words[2] == foreignArch && foreignArch != nativeArch() {
				p.Name += foreignArch
			}
			found = append(found, p)
		}
	}
	return found, err
}

func (d dnf) facts(ctx context.Context) (plan.PackageFacts, error) {
	facts := plan.PackageFacts{NativeSuffix: nativeArch(), ShortVersions: true}
	found, err := d.query(ctx, "--all")
	for _, p := range found {
		facts.Installed = append(facts.Installed, plan.InstalledPackage{Package: p, Auto: true})
	}
	return facts, err
}

func (d dnf) unpack(ctx context.Context, archive, dir string) (string, error) {
	const database = "/.rpmdb"
	if _, err := d.Output(ctx, "rpm", "--install", "--root", dir, "--dbpath", database, "--nodeps", "--noscripts", "--notriggers", "--noplugins", "--nosignature", archive); err != nil {
		return "", err
	}
	if err := os.RemoveAll(local(d.Host, dir+database)); err != nil {
		return "", err
	}
	// A package may ask for its accounts among what it provides, as in user(nginx).
	return d.ask(ctx, "--queryformat", `%{PREIN}\n%{POSTIN}\n%{POSTTRANS}\n[%{PROVIDENAME}\n]`, "--package", archive)
}

// install has rpm install archives, whose signatures dnf has checked. A kernel goes beside its other versions.
func (d dnf) install(ctx context.Context, archives []string, rpm func(args ...string) error) error {
	byMode := map[string][]string{}
	for _, archive := range archives {
		provides, err := d.ask(ctx, "--provides", "--package", archive)
		if err != nil {
			return err
		}
		mode := "--upgrade"
		if strings.Contains(provides, "installonlypkg(") {
			mode = "--install"
		}
		byMode[mode] = append(byMode[mode], archive)
	}
	for _, mode := range []string{"--upgrade", "--install"} {
		if len(byMode[mode]) > 0 {
			if err := rpm(append([]string{mode, "--force", "--nodeps", "--nosignature"}, byMode[mode]...)...); err != nil {
				return err
			}
		}
	}
	return nil
}

// runningNote exists from before rpm runs until it has ended by itself, since rpm's database
// does not show what a kill has left half done. It has the inode of each configuration file.
const runningNote = archiveDir + "/rpm-running.json"

func (d dnf) apply(ctx context.Context, ops []plan.PackageOp) error {
	inodes := map[string]uint64{}
	note, err := d.ReadFile(runningNote)
	killed := err == nil && json.Unmarshal(note, &inodes) == nil
	if err := errors.Join(d.putEditsBack(inodes), d.noteConfigFiles(ctx, ops)); err != nil {
		return err
	}
	failure := d.change(ctx, ops, killed)
	if exit, ok := errors.AsType[*exec.ExitError](failure); ok && !exit.Exited() {
		return &killedError{failure}
	}
	if note, err = d.ReadFile(runningNote); err == nil {
		err = errors.Join(json.Unmarshal(note, &inodes), d.putEditsBack(inodes), os.Remove(local(d.Host, runningNote)))
	}
	return errors.Join(failure, err)
}

// killedError says that the package manager did not end by itself, so its database proves nothing.
type killedError struct{ error }

func (k *killedError) Unwrap() error { return k.error }

func (d dnf) change(ctx context.Context, ops []plan.PackageOp, killed bool) error {
	rpm := func(args ...string) error { return runScripts(ctx, d.Host, append([]string{"rpm"}, args...)...) }
	have, err := d.query(ctx, "--all")
	if err != nil {
		return err
	}
	var archives, specs []string
	for _, op := range ops {
		switch has := slices.Contains(have, op.Package); {
		case op.After && (killed || !has):
			archives = append(archives, keptArchive(op))
		case !op.After && killed && !has:
			// Its files may be there with no record. Only a package that is installed can be erased.
			plainly := []string{"--noscripts", "--notriggers", "--nodeps"}
			if err := cmp.Or(
				rpm(append(plainly, "--install", "--force", "--nosignature", keptArchive(op))...),
				rpm(append(plainly, "--erase", specOf(op.Package))...),
			); err != nil {
				return err
			}
		}
	}
	if err := d.install(ctx, archives, rpm); err != nil {
		return err
	}
	if have, err = d.query(ctx, "--all"); err != nil {
		return err
	}
	for _, op := range ops {
		if !op.After && slices.Contains(have, op.Package) {
			specs = append(specs, specOf(op.Package))
		}
	}
	if len(specs) == 0 {
		return nil
	}
	return rpm(append([]string{"--erase"}, specs...)...)
}

func (d dnf) noteConfigFiles(ctx context.Context, ops []plan.PackageOp) error {
	args := []string{"--configfiles", "--package"}
	for _, op := range ops {
		args = append(args, keptArchive(op))
	}
	files, err := d.ask(ctx, args...)
	if err != nil {
		return err
	}
	inodes, tree := map[string]uint64{}, d.Tree()
	for line := range strings.Lines(files) {
		file := strings.TrimSuffix(line, "\n")
		if node, _ := tree.Stat(file); strings.HasPrefix(file, "/") && node.Type == plan.File {
			inodes[file] = node.Inode
		}
	}
	note, _ := json.Marshal(inodes) // Plain data always marshals.
	return atomicfile.Write(local(d.Host, runningNote), note, 0o600)
}

// putEditsBack undoes rpm's renaming of the configuration files that were edited, or that are
// ours. They stay in force, as with dpkg, and the package's version goes beside them.
func (d dnf) putEditsBack(inodes map[string]uint64) (err error) {
	tree := d.Tree()
	for file, inode := range inodes {
		for _, suffix := range []string{".rpmsave", ".rpmorig"} {
			if moved, _ := tree.Stat(file + suffix); moved.Type != plan.File || moved.Inode != inode {
				continue
			}
			full := strings.TrimSuffix(local(d.Host, file+suffix), suffix)
			if node, _ := tree.Stat(file); node.Type != plan.Absent {
				err = errors.Join(err, os.Rename(full, full+".rpmnew"))
			}
			err = errors.Join(err, os.Rename(full+suffix, full))
		}
	}
	return err
}
