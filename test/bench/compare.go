package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"
)

// A program is one side of a comparison.
type program struct {
	name string
	// setup is not timed. It gets a new empty root, and returns the command to time.
	setup func(root string) (*exec.Cmd, error)
	// check, if set, makes sure that the command did the work.
	check func(root string) error
}

type measurement struct {
	wall time.Duration
	rss  int64 // KiB
}

// compare runs the programs in turn, again and again, so that a busy moment slows
// them alike. It prints each one's median against the first's, and returns the medians.
func (b *bench) compare(title string, runs int, programs ...program) ([]time.Duration, error) {
	walls := make([][]time.Duration, len(programs))
	peaks := make([]int64, len(programs))
	for run := range runs {
		for n := range programs {
			i := (n + run) % len(programs)
			s, err := b.once(programs[i])
			if err != nil {
				return nil, fmt.Errorf("%s: %w", programs[i].name, err)
			}
			walls[i], peaks[i] = append(walls[i], s.wall), max(peaks[i], s.rss)
		}
	}

	fmt.Printf("%s (median of %d)\n", title, runs)
	medians := make([]time.Duration, len(programs))
	for i, c := range programs {
		slices.Sort(walls[i])
		medians[i] = walls[i][runs/2]
		fmt.Printf("  %-28s %8.2fx %10.1f ms  (%.1f to %.1f)  peak RSS %.0f MiB\n", c.name,
			float64(medians[i])/float64(medians[0]), ms(medians[i]), ms(walls[i][0]), ms(walls[i][runs-1]), float64(peaks[i])/1024)
	}
	return medians, nil
}

func ms(d time.Duration) float64 { return d.Seconds() * 1000 }

// once times one run. Its root stays until the part ends, because a file system
// is slower to reuse inodes that were just freed.
func (b *bench) once(c program) (measurement, error) {
	root, err := os.MkdirTemp(b.dir, "root-")
	if err != nil {
		return measurement{}, err
	}
	cmd, err := c.setup(root)
	if err != nil {
		return measurement{}, err
	}
	// This keeps one program's dirty pages out of the next one's time.
	if err := syncfs(root); err != nil {
		return measurement{}, err
	}
	start := time.Now()
	if err := run(cmd); err != nil {
		return measurement{}, err
	}
	s := measurement{time.Since(start), int64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)} //nolint:unconvert // 32 bits on some platforms
	if c.check != nil {
		err = c.check(root)
	}
	return s, err
}

// run discards a command's standard output, and puts its standard error in the error.
func run(cmd *exec.Cmd) error {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	return nil
}
