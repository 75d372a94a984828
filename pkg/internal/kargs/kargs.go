// Package kargs computes and compares kernel command lines, with no I/O.
//
// A host's command line is its own arguments with a config applied to them.
// [Overlay] applies a config, and [Own] recovers the host's own arguments from the
// result. An argument that the host already had is not repeated, and stays when
// the config drops it. One that the config removed comes back when it is dropped.
package kargs

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/config"
)

// Declared reports whether a config wants any argument present or absent.
func Declared(os config.OS) bool { return len(os.KernelArguments)+len(os.AbsentKernelArguments) > 0 }

// Overlay gives the line of a host that has the arguments own and the config os.
func Overlay(own []string, os config.OS) []string {
	line := without(own, os.AbsentKernelArguments)
	return slices.Insert(line, len(kernelPart(line)), Added(own, os)...)
}

// Added gives the arguments that Overlay appends. It skips the config's first
// arguments for as long as the host already has them in the same order.
func Added(own []string, os config.OS) []string {
	kept := kernelPart(without(own, os.AbsentKernelArguments))
	return os.KernelArguments[matched(kept, os.KernelArguments):]
}

// Own gives the host's own arguments in a line to which os was applied, and which
// others may have edited since. Earlier holds the host's own arguments from when os
// was applied. If it is empty, all of the config's arguments count as added.
func Own(line, earlier []string, os config.OS) []string {
	own := slices.Clone(line)
	for _, arg := range slices.Backward(Added(earlier, os)) {
		if kernel := kernelPart(own); count(kernel, arg) > count(kernelPart(earlier), arg) {
			i := lastIndex(kernel, arg)
			own = slices.Delete(own, i, i+1)
		}
	}
	// Put each argument that the config removed back in its old position.
	next := 0
	for _, arg := range earlier {
		i := index(own[next:], arg)
		switch {
		case i >= 0:
			next += i + 1
		case Contains(os.AbsentKernelArguments, arg) && count(own, arg) < count(earlier, arg):
			own = slices.Insert(own, next, arg)
			next++
		}
	}
	return own
}

// Satisfied reports whether a kernel that runs with line needs no reboot to go
// from one config to another. Own is the host's own arguments, if they are known.
func Satisfied(line, own []string, from, to config.OS) bool {
	want := Overlay(Own(line, own, from), to)
	return Holds(line, to) == nil && Compare(line, want, slices.Concat(from.KernelArguments, from.AbsentKernelArguments)) == nil
}

// Holds returns an error unless line has the arguments of os, in their order,
// and none of those that must be absent.
func Holds(line []string, os config.OS) error {
	if n := matched(kernelPart(line), os.KernelArguments); n < len(os.KernelArguments) {
		return fmt.Errorf("%s is missing or out of order", os.KernelArguments[n])
	}
	for _, arg := range os.AbsentKernelArguments {
		if Contains(line, arg) {
			return fmt.Errorf("%s is still there", arg)
		}
	}
	return nil
}

// Compare returns an error unless each of args occurs as often in line as in want.
func Compare(line, want, args []string) error {
	for _, arg := range args {
		switch got, wanted := count(line, arg), count(want, arg); {
		case got < wanted:
			return fmt.Errorf("%s is missing", arg)
		case got > wanted:
			return fmt.Errorf("%s is still there", arg)
		}
	}
	return nil
}

// Contains reports whether line has arg, however either is quoted.
func Contains(line []string, arg string) bool { return index(line, arg) >= 0 }

// matched counts the leading elements of args that line has in order.
func matched(line, args []string) int {
	n := 0
	for len(line) > 0 && n < len(args) {
		size := groupSize(args[n:])
		if len(line) >= size && slices.EqualFunc(line[:size], args[n:n+size], Equal) {
			line, n = line[size:], n+size
		} else {
			line = line[1:]
		}
	}
	return n
}

// groupSize counts the leading arguments that must stay next to each other:
// hugepages= applies to the hugepagesz= just before it.
func groupSize(args []string) int {
	if len(args) > 1 && strings.HasPrefix(Unquote(args[0]), "hugepagesz=") && strings.HasPrefix(Unquote(args[1]), "hugepages=") {
		return 2
	}
	return 1
}

// kernelPart cuts off what follows "--", which the kernel hands to init unread.
func kernelPart(line []string) []string {
	if i := slices.Index(line, "--"); i >= 0 {
		return line[:i]
	}
	return line
}

func without(line, args []string) []string {
	return slices.DeleteFunc(slices.Clone(line), func(arg string) bool { return Contains(args, arg) })
}

func index(line []string, arg string) int {
	return slices.IndexFunc(line, func(other string) bool { return Equal(other, arg) })
}

func lastIndex(line []string, arg string) int {
	for i, other := range slices.Backward(line) {
		if Equal(other, arg) {
			return i
		}
	}
	return -1
}

func count(line []string, arg string) int { return len(line) - len(without(line, []string{arg})) }
