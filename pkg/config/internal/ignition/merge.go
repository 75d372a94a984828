package ignition

import (
	"cmp"
	"reflect"
	"slices"
	"strconv"

	"github.com/coreos/ignition/v2/config/merge"

	"github.com/mcagent/mcagent/pkg/internal/document"
)

// Merge merges configs that were read. Later ones win, field by field, and
// remember what they overrode. The result shares with configs, which stay as
// they are. Nil configs are skipped, and Merge returns nil if all are.
func Merge(configs ...*document.Node) *document.Node {
	return MergeAs(reflect.TypeFor[extendedConfig](), configs)
}

// MergeEntry merges two normalized entries of a list in storage, such as "disks".
// They need not be valid yet, and keys that Ignition does not know are kept.
func MergeEntry(list string, earlier, later *document.Node) *document.Node {
	return mergePair(fieldAt(specs[latest].config, "storage", list).typ.Elem(), earlier, later)
}

// MergeAs is [Merge] for values of any struct t. The library's merge copies all
// that both sides hold, so it gets only the scalars and the entries that collide.
func MergeAs(t reflect.Type, layers []*document.Node) *document.Node {
	layers = slices.DeleteFunc(slices.Clone(layers), func(n *document.Node) bool { return n == nil })
	if len(layers) < 2 {
		return cmp.Or(layers...)
	}
	var scalars []*document.Node
	for _, layer := range layers {
		if kids := slices.DeleteFunc(slices.Clone(layer.Kids), func(n *document.Node) bool { return n.Kind >= document.List }); len(kids) > 0 {
			scalars = append(scalars, layer.WithKids(kids))
		}
	}
	merged := layers[len(layers)-1].WithKids(slices.Clone(mergeAll(t, scalars).Items()))
	lists := mergeLists(t, layers)
	for _, f := range fieldsOf(t) {
		members := make([]*document.Node, len(layers))
		for i, layer := range layers {
			members[i] = layer.Get(f.name)
		}
		if f.typ.Kind() == reflect.Struct {
			merged.Put(MergeAs(f.typ, members))
		} else if entries := lists[f.name]; entries != nil {
			merged.Put(cmp.Or(members...).WithKids(entries))
		}
	}
	return merged
}

// mergeLists returns the merged entries of each list of the layers, by its name.
func mergeLists(t reflect.Type, layers []*document.Node) map[string][]*document.Node {
	// A group has the entries of one list that have one key.
	type group struct {
		list    *field
		entries []*document.Node
	}
	var groups []*group
	byKey := map[[2]string]*group{}
	for _, layer := range layers {
		for _, n := range layer.Kids {
			if n.Kind != document.List {
				continue
			}
			list := fieldAt(t, n.Key)
			for _, entry := range n.Kids {
				key := list.keyOf(entry)
				switch g := byKey[key]; {
				case g == nil || list.keySpace == "":
				case g.list.name == list.name:
					g.entries = append(g.entries, entry)
					continue
				default:
					// The key has moved to another list, as when a link replaces a file.
					entry, g.entries = override(g.entries[len(g.entries)-1], entry), nil
				}
				byKey[key] = &group{list, []*document.Node{entry}}
				groups = append(groups, byKey[key])
			}
		}
	}
	lists := map[string][]*document.Node{}
	for _, g := range groups {
		if g.entries != nil {
			lists[g.list.name] = append(lists[g.list.name], mergeAll(g.list.typ.Elem(), g.entries))
		}
	}
	return lists
}

// mergeAll merges values by halves. To merge them one by one would be quadratic
// where each adds to a list, as when each fragment gives one user another SSH key.
func mergeAll(t reflect.Type, values []*document.Node) *document.Node {
	if len(values) < 2 {
		return cmp.Or(values...)
	}
	half := len(values) / 2
	return mergePair(t, mergeAll(t, values[:half]), mergeAll(t, values[half:]))
}

// mergePair has the library merge two values, and repeats on the trees what it did.
func mergePair(t reflect.Type, earlier, later *document.Node) *document.Node {
	if t.Kind() != reflect.Struct {
		return override(earlier, later)
	}
	_, steps := merge.MergeStructTranscribe(valueOf(t, earlier.Edit(markEmpty)).Interface(), valueOf(t, later.Edit(markEmpty)).Interface())
	sources := transcript{}
	for _, m := range steps.Mappings {
		to, from := m.To.String(), m.From.Path[m.From.Len()-1]
		s := sources[to]
		if m.From.Tag == merge.TAG_PARENT {
			s.earlier = from
		} else {
			s.later = from
		}
		sources[to] = s
	}
	return sources.apply("$", earlier, later)
}

// markEmpty fills in the values that the library would leave out of its transcript:
// empty text, and a header with no value. A render keeps both, and a download is
// pinned by the text of its headers.
func markEmpty(n *document.Node) *document.Node {
	if n.Kind == document.String {
		n.Text = cmp.Or(n.Text, "\x00")
	}
	if n.Key == "httpHeaders" {
		for _, header := range n.Kids {
			header.Ensure(document.String, "value")
		}
	}
	return n
}

// A transcript maps each path of a merged value, such as "$.dropins.0", to the key
// or index that it had on each side. That is nil for a side that gave nothing to it.
type transcript map[string]struct{ earlier, later any }

// apply returns the merged value at a path, given what each side has for it.
func (t transcript) apply(path string, earlier, later *document.Node) *document.Node {
	if earlier == nil || later == nil {
		return cmp.Or(later, earlier)
	}
	merged := override(earlier, later)
	if later.Kind < document.List || replacesWhole(earlier, later) {
		return merged
	}
	merged.Kids = nil
	if later.Kind == document.List {
		for i := range len(earlier.Kids) + len(later.Kids) {
			at := path + "." + strconv.Itoa(i)
			if kid := t.apply(at, element(earlier, t[at].earlier), element(later, t[at].later)); kid != nil {
				merged.Kids = append(merged.Kids, kid)
			}
		}
		return merged
	}
	for _, kid := range slices.Concat(earlier.Kids, later.Kids) {
		at := path + "." + kid.Key
		switch s := t[at]; {
		case merged.Get(kid.Key) != nil:
		case kid.Key == "template" && later.Get("contents") != nil:
			// Only the config that gives a unit its contents can make them a template.
			merged.Put(later.Get(kid.Key))
		case s.later == nil && s.earlier != nil:
			merged.Put(earlier.Get(kid.Key))
		case s.later == nil || later.Get(kid.Key) != nil:
			merged.Put(t.apply(at, earlier.Get(kid.Key), later.Get(kid.Key)))
		}
	}
	return merged
}

func element(list *document.Node, index any) *document.Node {
	if i, ok := index.(int); ok {
		return list.Kids[i]
	}
	return nil
}

// replacesWhole reports whether later inherits no field, though it would in Ignition.
// An owner must not get both an ID and a name, and the compression, hash and
// headers of one source are wrong for another, as is its being a template or a secret.
func replacesWhole(earlier, later *document.Node) bool {
	differs := func(key string) bool { return earlier.Get(key).Str() != later.Get(key).Str() }
	isResource := earlier.Get("source") != nil
	// What later overrode lies between the two, and may have had another source.
	for ; later != nil; later = later.Overrode {
		if later.Key == "user" || later.Key == "group" || later.Key == "notify" || differs("source") || differs("compression") ||
			isResource && (differs("template") || differs("secret")) {
			return true
		}
	}
	return false
}

// override returns a copy of later that has earlier at the end of what it overrode.
func override(earlier, later *document.Node) *document.Node {
	if later == nil {
		return earlier
	}
	c := *later
	c.Overrode = override(earlier, later.Overrode)
	return &c
}
