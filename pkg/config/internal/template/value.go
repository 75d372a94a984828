package template

import (
	"fmt"
	"strconv"
	"strings"
)

type kind int

const (
	kindText kind = iota
	kindNumber
	kindBool
	kindList
	// kindMap is .labels or .vars.
	kindMap
	kindHost
	// kindMissing is a value that the host lacks. Each use of it fails, except in default.
	kindMissing
)

func (k kind) String() string {
	return [...]string{"text", "a number", "true or false", "a list", "a mapping", "the host", "a missing value"}[k]
}

// A value is the result of an expression.
type value struct {
	kind kind
	// text is a scalar as it is printed. Of a mapping or a missing value, it is the name.
	text    string
	list    []string
	mapping map[string]string
}

func textValue(s string) value { return value{text: s} }
func numberValue(n int) value  { return value{kind: kindNumber, text: strconv.Itoa(n)} }
func boolValue(b bool) value   { return value{kind: kindBool, text: strconv.FormatBool(b)} }

// present fails for a missing value.
func (v value) present() error {
	if v.kind == kindMissing {
		return fmt.Errorf("the host has no value for %s", v.text)
	}
	return nil
}

// scalar returns v as it is printed.
func (v value) scalar() (string, error) {
	if v.kind > kindBool && v.kind != kindMissing {
		return "", fmt.Errorf("expected text, found %s", v.kind)
	}
	return v.text, v.present()
}

// truth is as in Go's templates: zero, false and what is empty count as false.
func (v value) truth() bool {
	switch v.kind {
	case kindText:
		return v.text != ""
	case kindNumber, kindBool:
		return v.text != "0" && v.text != "false"
	case kindList, kindMap:
		return len(v.list)+len(v.mapping) > 0
	}
	return v.kind == kindHost
}

// condition is truth for a value that is tested. Each value of a host is text, also one that
// was written as `tls: false`, so Go's rule alone would turn on what the host has turned off.
func (v value) condition() (bool, error) {
	if v.kind == kindText {
		switch strings.ToLower(v.text) {
		case "false":
			return false, nil
		case "no", "off", "0":
			return false, fmt.Errorf("%q could count as true or as false; give the value as false, or compare it with eq", v.text)
		}
	}
	return v.truth(), nil
}
