package main

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

const filesPerDirectory = 100

func filePath(i int) string {
	return fmt.Sprintf("/etc/bench/%04d/%06d.conf", i/filesPerDirectory, i)
}

// fileContents gives 1 KiB of text, different for each file and version.
func fileContents(i, version int) []byte {
	rng := rand.NewPCG(uint64(i), uint64(version))
	data := make([]byte, 1024)
	for n := 0; n < len(data); n += 16 {
		bits := rng.Uint64()
		for k := range 16 {
			data[n+k] = 'a' + byte(bits>>(4*k))&15
		}
	}
	data[len(data)-1] = '\n'
	return data
}

// floor is the least that any tool must do: write the files, and sync once.
// Its arguments are a root and a number of files.
func floor() error {
	if len(os.Args) != 4 {
		return errors.New("usage: bench floor ROOT FILES")
	}
	root := os.Args[2]
	n, err := strconv.Atoi(os.Args[3])
	if err != nil {
		return err
	}
	for i := range n {
		if i%filesPerDirectory == 0 {
			if err := os.MkdirAll(filepath.Dir(root+filePath(i)), 0o755); err != nil {
				return err
			}
		}
		if err := os.WriteFile(root+filePath(i), fileContents(i, 0), 0o644); err != nil {
			return err
		}
	}
	return syncfs(root)
}

func syncfs(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	return unix.Syncfs(int(f.Fd()))
}

// writeConfig writes an Ignition config of n files, the first of them in the given version.
func (b *bench) writeConfig(n, version int) (string, error) {
	name := filepath.Join(b.dir, fmt.Sprintf("%d-%d.ign", n, version))
	f, err := os.Create(name)
	if err != nil {
		return "", err
	}
	// Streamed, since a child's peak RSS starts from this process's.
	w := bufio.NewWriter(f)
	fmt.Fprint(w, `{"ignition":{"version":"3.2.0"},"storage":{"files":[`)
	comma := ""
	for i := range n {
		fmt.Fprintf(w, `%s{"path":%q,"mode":420,"contents":{"source":"data:;base64,%s"}}`+"\n",
			comma, filePath(i), base64.StdEncoding.EncodeToString(fileContents(i, version)))
		comma, version = ",", 0
	}
	fmt.Fprint(w, "]}}")
	return name, errors.Join(w.Flush(), f.Close())
}

// wrote checks the first and the last of n files.
func wrote(n int) func(root string) error {
	return func(root string) error {
		for _, i := range []int{0, n - 1} {
			if data, err := os.ReadFile(root + filePath(i)); err != nil || !bytes.Equal(data, fileContents(i, 0)) {
				return fmt.Errorf("%s was not written", filePath(i))
			}
		}
		return nil
	}
}
