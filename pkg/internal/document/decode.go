package document

import (
	"encoding/json"
	"reflect"
	"strconv"
	"strings"
	"time"
)

// Decode reads n into the struct that v points to, by the json tags of its
// fields. An unknown key, a repeated key or a value of the wrong type is an error
// that names its place. Keys match in any letter case, and a null leaves its field
// as it is.
//
// A field may be text, a whole number, a boolean, a [time.Duration], a
// [json.Unmarshaler], or a struct, pointer, slice or map of those. A *Node takes
// any value as it is, for the caller to read or ignore.
func Decode(n *Node, v any) error {
	var r Report
	r.decode(n, reflect.ValueOf(v).Elem())
	return r.Err()
}

func (r *Report) decode(n *Node, v reflect.Value) {
	if n == nil || n.Kind == Null {
		return
	}
	switch target := v.Addr().Interface().(type) {
	case **Node:
		*target = n
	case *time.Duration:
		var err error
		if *target, err = time.ParseDuration(n.Text); err != nil {
			r.Errorf(n, "expected a duration such as 30s or 10m")
		}
	case json.Unmarshaler:
		// Its error may quote the value.
		if target.UnmarshalJSON(n.JSON()) == nil {
			break
		}
		if v.Type().Name() == "Duration" {
			r.Errorf(n, "expected a duration such as 30s or 10m")
		} else {
			r.Errorf(n, "expected a value of the type %s", v.Type().Name())
		}
	default:
		r.decodeByKind(n, v)
	}
}

func (r *Report) decodeByKind(n *Node, v reflect.Value) {
	number, isNumber := n.Int()
	truth, isBool := ParseBool(n.Text)
	switch kind := v.Kind(); {
	case kind == reflect.Pointer:
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		r.decode(n, v.Elem())
	case kind == reflect.String && n.Kind < List:
		v.SetString(n.Text)
	case kind == reflect.Bool && isBool:
		v.SetBool(truth)
	case v.CanInt() && isNumber && !v.OverflowInt(int64(number)):
		v.SetInt(int64(number))
	case kind == reflect.Slice && n.Kind == List:
		v.Set(reflect.MakeSlice(v.Type(), len(n.Kids), len(n.Kids)))
		for i, kid := range n.Kids {
			r.decode(kid, v.Index(i))
		}
	case kind == reflect.Map && n.Kind == Map:
		v.Set(reflect.MakeMap(v.Type()))
		seen := map[string]*Node{}
		for _, kid := range n.Kids {
			r.checkRepeat(seen, kid.Key, kid)
			value := reflect.New(v.Type().Elem()).Elem()
			r.decode(kid, value)
			v.SetMapIndex(reflect.ValueOf(kid.Key).Convert(v.Type().Key()), value)
		}
	case kind == reflect.Struct && n.Kind == Map:
		r.decodeStruct(n, v)
	case v.CanInt():
		r.Errorf(n, "expected a whole number")
	default:
		want := map[reflect.Kind]Kind{reflect.String: String, reflect.Bool: Bool, reflect.Slice: List, reflect.Map: Map, reflect.Struct: Map}
		r.Errorf(n, "expected %s, found %s", want[kind], n.Kind)
	}
}

func (r *Report) decodeStruct(n *Node, v reflect.Value) {
	fields, seen := reflect.VisibleFields(v.Type()), map[string]*Node{}
members:
	for _, kid := range n.Kids {
		r.checkRepeat(seen, strings.ToLower(kid.Key), kid)
		hint := ""
		for _, field := range fields {
			switch name, _, _ := strings.Cut(field.Tag.Get("json"), ","); {
			case name == "" || name == "-":
			case strings.EqualFold(kid.Key, name):
				r.decode(kid, v.FieldByIndex(field.Index))
				continue members
			case Resembles(kid.Key, name):
				hint = "; did you mean " + strconv.Quote(name) + "?"
			}
		}
		r.Errorf(kid, "unknown key%s", hint)
	}
}

func (r *Report) checkRepeat(seen map[string]*Node, key string, n *Node) {
	if first := seen[key]; first != nil {
		r.Errorf(n, "the key is also on line %d", first.Line)
	}
	seen[key] = n
}
