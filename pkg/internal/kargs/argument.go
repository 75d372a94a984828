package kargs

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/config"
)

// Unquote drops the quotes that the kernel drops: those around a whole
// argument, or around its value.
func Unquote(arg string) string {
	if inner, ok := trimQuotes(arg); ok {
		return inner
	}
	key, value, _ := strings.Cut(arg, "=")
	if inner, ok := trimQuotes(value); ok {
		return key + "=" + inner
	}
	return arg
}

func trimQuotes(s string) (string, bool) {
	if len(s) < 2 || s[0] != '"' || s[len(s)-1] != '"' {
		return s, false
	}
	return s[1 : len(s)-1], true
}

// Equal reports whether two arguments are the same to the kernel. GRUB passes
// a="b c" as "a=b c", so comparing the text is not enough.
func Equal(a, b string) bool { return a == b || Unquote(a) == Unquote(b) }

// Check returns an error for the first argument of os that no boot loader can pass.
func Check(os config.OS) error {
	for _, arg := range os.KernelArguments {
		err := checkArgument(arg)
		if err == nil && Contains(os.AbsentKernelArguments, arg) {
			err = errors.New("it is also listed as one that must not exist")
		}
		if err != nil {
			return fmt.Errorf("cannot set kernel argument %q: %w", arg, err)
		}
	}
	return nil
}

func checkArgument(arg string) error {
	switch {
	case Unquote(arg) == "":
		return errors.New("it is empty")
	case Unquote(arg) == "--":
		return errors.New("it would hide the arguments after it from the kernel")
	case strings.ContainsFunc(arg, func(r rune) bool { return r < ' ' || r > '~' }):
		return errors.New("it has a character that is not printable ASCII")
	case strings.Count(arg, `"`)%2 != 0:
		return errors.New("a quote is not closed")
	case !slices.Equal(config.SplitKernelArguments(arg), []string{arg}):
		return errors.New("it has a space outside quotes")
	}
	return nil
}
