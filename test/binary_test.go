package test

import (
	"strings"
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

// The linker keeps each exported method of each type in a program that can run a template.
func TestTheBinaryRunsNoTemplate(t *testing.T) {
	t.Parallel()
	// Even a stripped binary names its functions.
	binary := readFile(t, rig.Binary(t))
	if !strings.Contains(binary, "cli.(*app).rootCommand") {
		t.Fatal("the binary has no names of functions")
	}
	if strings.Contains(binary, "template.(*state).evalField") {
		t.Error("it can, and so is half as large again; go build -ldflags=-dumpdep shows why")
	}
}

func TestTheVersionFlag(t *testing.T) {
	t.Parallel()
	r := newRunner(t)
	long, _ := r.run(0, "version")
	name, _, _ := strings.Cut(long, " (")
	short, _ := r.run(0, "--version")
	rig.Equal(t, "--version", short, name+"\n")
	help, _ := r.run(0)
	rig.Contains(t, help, "Usage:", "--version")
}
