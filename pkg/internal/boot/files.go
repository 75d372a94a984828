package boot

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/mcagent/mcagent/pkg/internal/atomicfile"
)

// read gives "" for a file that is not there.
func read(h Host, path string) (string, error) {
	data, err := h.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return string(data), err
}

// write replaces a file and keeps its mode. With no text it removes the file.
func write(h Host, path, text string) error {
	full, err := h.Path(path)
	if err != nil {
		return err
	}
	mode := fs.FileMode(0o644)
	switch info, err := os.Stat(full); {
	case err != nil && text == "":
		return nil
	case text == "":
		return os.Remove(full)
	case err == nil:
		mode = info.Mode().Perm()
	}
	if err := os.MkdirAll(filepath.Dir(full), 0o755); err != nil {
		return err
	}
	return atomicfile.Write(full, []byte(text), mode)
}
