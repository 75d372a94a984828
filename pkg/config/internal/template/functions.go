package template

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A function takes from least to most arguments. Only default gets missing values.
type function struct {
	least, most int
	call        func(e *evaluator, args []value) (value, error)
}

const manyArguments = 100

// functions has Go's own, and a few that have the names and the arguments of Helm's.
var functions = map[string]function{
	// The evaluator calls these two, since it must skip the arguments that they do not need.
	"and": {1, manyArguments, nil},
	"or":  {1, manyArguments, nil},

	"not": {1, 1, func(_ *evaluator, a []value) (value, error) {
		holds, err := a[0].condition()
		return boolValue(!holds), err
	}},
	"eq": ofText(2, manyArguments, func(a []string) value { return boolValue(slices.Contains(a[1:], a[0])) }),
	"ne": ofText(2, 2, func(a []string) value { return boolValue(a[0] != a[1]) }),
	"len": {1, 1, func(_ *evaluator, a []value) (value, error) {
		if a[0].kind == kindText {
			return numberValue(len(a[0].text)), nil
		}
		return numberValue(len(a[0].list) + len(a[0].mapping)), nil
	}},
	"index": {2, 2, index},
	"hasKey": {2, 2, func(e *evaluator, a []value) (value, error) {
		v, err := index(e, a)
		return boolValue(v.kind != kindMissing), err
	}},
	"default": {2, 2, func(_ *evaluator, a []value) (value, error) {
		if a[1].truth() {
			return a[1], nil
		}
		return a[0], nil
	}},
	"join": {2, 2, func(_ *evaluator, a []value) (value, error) {
		separator, err := a[0].scalar()
		switch {
		case a[1].kind != kindList:
			return value{}, fmt.Errorf("join needs a list, found %s", a[1].kind)
		case len(a[1].list)*len(separator) > maxOutput:
			return value{}, errTooLarge
		}
		return textValue(strings.Join(a[1].list, separator)), err
	}},
	"splitList": ofText(2, 2, func(a []string) value { return value{kind: kindList, list: strings.Split(a[1], a[0])} }),
	"contains":  ofText(2, 2, func(a []string) value { return boolValue(strings.Contains(a[1], a[0])) }),
	"hasPrefix": ofText(2, 2, func(a []string) value { return boolValue(strings.HasPrefix(a[1], a[0])) }),
	"hasSuffix": ofText(2, 2, func(a []string) value { return boolValue(strings.HasSuffix(a[1], a[0])) }),
	"lower":     ofText(1, 1, func(a []string) value { return textValue(strings.ToLower(a[0])) }),
	"upper":     ofText(1, 1, func(a []string) value { return textValue(strings.ToUpper(a[0])) }),
	"trim":      ofText(1, 1, func(a []string) value { return textValue(strings.TrimSpace(a[0])) }),
	"print":     ofText(1, manyArguments, func(a []string) value { return textValue(strings.Join(a, "")) }),
	"quote":     ofText(1, 1, func(a []string) value { return textValue(strconv.Quote(a[0])) }),
	"shellQuote": ofText(1, 1, func(a []string) value {
		return textValue("'" + strings.ReplaceAll(a[0], "'", `'\''`) + "'")
	}),
	"replace": {3, 3, func(_ *evaluator, a []value) (value, error) {
		texts, err := scalars(a)
		if err != nil {
			return value{}, err
		} else if strings.Count(texts[2], texts[0])*len(texts[1]) > maxOutput {
			return value{}, errTooLarge
		}
		return textValue(strings.ReplaceAll(texts[2], texts[0], texts[1])), nil
	}},
}

// ofText makes a function whose arguments are all scalars.
func ofText(least, most int, call func([]string) value) function {
	return function{least, most, func(_ *evaluator, args []value) (value, error) {
		texts, err := scalars(args)
		if err != nil {
			return value{}, err
		}
		return call(texts), nil
	}}
}

func scalars(args []value) (texts []string, err error) {
	texts = make([]string, len(args))
	for i, arg := range args {
		if texts[i], err = arg.scalar(); err != nil {
			return nil, err
		}
	}
	return texts, nil
}

func index(e *evaluator, args []value) (value, error) {
	key, err := args[1].scalar()
	if err != nil {
		return value{}, err
	}
	if args[0].kind != kindList {
		return e.field(args[0], key)
	}
	i, err := strconv.Atoi(key)
	if err != nil || i < 0 || i >= len(args[0].list) {
		return value{kind: kindMissing, text: "that element of the list"}, nil
	}
	return textValue(args[0].list[i]), nil
}
