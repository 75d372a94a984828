package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/mcagent/mcagent/pkg/internal/document"
)

// Load reads files, directories, and "-" for standard input. Of a directory it
// reads the files named *.yaml, *.yml, *.json, *.ign and *.bu that are not hidden.
func Load(paths []string, o LoadOptions) (*Input, error) {
	l := &loader{options: o, seen: map[string]bool{}}
	for _, path := range paths {
		if err := l.readPath(path); err != nil {
			return nil, err
		}
	}
	return l.finish()
}

// Parse is [Load] for files in memory.
func Parse(files []InputFile, o LoadOptions) (*Input, error) {
	l := &loader{options: o}
	for _, f := range files {
		if len(f.Data) > l.parser.Room() {
			return nil, readError(f.Name, document.ErrTooLarge)
		}
		l.addFile(f.Name, string(f.Data))
	}
	return l.finish()
}

// reader is what one run has read so far, and the trouble it has met.
type reader struct {
	parser   document.Parser
	report   document.Report
	includes int
}

type loader struct {
	reader
	options LoadOptions
	input   Input
	// seen has the files read, since one that is named twice must not append twice.
	seen map[string]bool
}

func (l *loader) finish() (*Input, error) {
	input := l.input
	var err error
	if input.Warnings, err = conclude(&l.report, l.options.Strict, nil); err != nil {
		return nil, err
	}
	return &input, nil
}

func (l *loader) readPath(path string) error {
	if path == "-" {
		if l.options.Stdin == nil {
			return errors.New("cannot read a config from standard input here")
		}
		return l.readStream("<stdin>", l.options.Stdin, 0)
	}
	info, err := os.Stat(path)
	switch {
	case err != nil && strings.Contains(path, "://"):
		return readError(redact(path), errors.New("it is a URL; download it, or name it in ignition.config.merge"))
	case err != nil:
		return readError(path, err)
	case info.IsDir():
		return l.readDir(path)
	}
	return l.readFile(path, info)
}

func (l *loader) readDir(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return readError(dir, err)
	}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if isHidden(entry.Name()) || !entry.IsDir() && !IsInputName(entry.Name()) {
			continue
		}
		// A broken link is an error: to skip it would remove what it declared.
		info, err := os.Stat(path)
		switch {
		case err != nil:
			return readError(path, err)
		case info.IsDir():
			l.skipDir(path)
		case !info.Mode().IsRegular():
			return readError(path, errors.New("it is not a regular file"))
		default:
			if err := l.readFile(path, info); err != nil {
				return err
			}
		}
	}
	return nil
}

// skipDir warns of a subdirectory that seems to hold configs.
func (l *loader) skipDir(dir string) {
	if files := l.options.FilesDir; files != "" && absolute(files) == absolute(dir) {
		return
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if IsInputName(entry.Name()) {
			l.report.Warnf(document.WholeFile(dir), "skipped: a subdirectory is read only if it is named too")
			return
		}
	}
}

// IsInputName reports whether [Load] reads a directory's file of this name.
func IsInputName(name string) bool {
	switch strings.ToLower(filepath.Ext(name)) {
	case ".yaml", ".yml", ".json", ".ign", ".bu":
		return !isHidden(name)
	}
	return false
}

func isHidden(name string) bool { return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "#") }

func absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path
}

func (l *loader) readFile(path string, info fs.FileInfo) error {
	abs := absolute(path)
	if l.seen[abs] {
		return nil
	}
	l.seen[abs] = true
	f, err := os.Open(path)
	if err != nil {
		return readError(path, err)
	}
	defer f.Close()
	return l.readStream(path, f, info.Size())
}

func (l *loader) readStream(name string, r io.Reader, size int64) error {
	text, err := l.parser.ReadAll(r, size)
	if err != nil {
		return readError(name, err)
	}
	l.addFile(name, text)
	return nil
}

func readError(name string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot read %s: %w", name, err)
}
