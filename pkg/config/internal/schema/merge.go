package schema

import (
	"slices"

	"github.com/mcagent/mcagent/pkg/internal/document"
)

// Merge merges checked values of type t. Later ones win, field by field, and
// remember what they overrode. The result shares with layers, which stay as
// they are. Nil layers are skipped, and Merge returns nil if all are.
func Merge(t *Type, layers ...*document.Node) *document.Node {
	layers = slices.DeleteFunc(slices.Clone(layers), func(n *document.Node) bool { return n == nil })
	switch {
	case len(layers) == 0:
		return nil
	case len(layers) == 1:
		return layers[0]
	case t.Kind == document.Map:
		return mergeObjects(t, layers)
	case t.Kind == document.List:
		return mergeLists(t, layers)
	}
	return override(layers)
}

// override returns the last of layers, with the others as what it overrode.
func override(layers []*document.Node) *document.Node {
	winner := layers[0]
	for _, n := range layers[1:] {
		c := *n
		c.Overrode, winner = winner, &c
	}
	return winner
}

func mergeObjects(t *Type, layers []*document.Node) *document.Node {
	last := override(layers)
	if t.Inherits != nil {
		first := len(layers) - 1
		for first > 0 && t.Inherits(layers[first-1], last) {
			first--
		}
		layers = layers[first:]
	}
	values := make([][]*document.Node, len(t.Fields))
	for i, f := range t.Fields {
		for _, layer := range layers {
			values[i] = append(values[i], layer.Get(f.Name))
		}
	}
	settleRivals(t, values)
	var kids []*document.Node
	for i, f := range t.Fields {
		if n := Merge(f.Type, values[i]...); n != nil && (n.Kind < document.List || len(n.Kids) > 0) {
			kids = append(kids, n)
		}
	}
	return last.WithKids(kids)
}

// settleRivals drops each element whose key a later layer has in a rival list.
// The values are by field, and then by layer.
func settleRivals(t *Type, values [][]*document.Node) {
	var rivals []int
	for i, f := range t.Fields {
		if f.Rival && slices.ContainsFunc(values[i], func(n *document.Node) bool { return n != nil }) {
			rivals = append(rivals, i)
		}
	}
	if len(rivals) < 2 {
		return
	}
	type claim struct {
		field int
		// earliest is the first element that still counts.
		earliest *document.Node
		// closed is set at the first loser, which hides all before it.
		closed bool
	}
	claims := map[string]claim{}
	for layer := len(values[0]) - 1; layer >= 0; layer-- {
		for _, i := range rivals {
			var kept []*document.Node
			for _, n := range values[i][layer].Items() {
				key := t.Fields[i].Type.Key(n)
				switch c, claimed := claims[key]; {
				case c.closed:
				case claimed && c.field != i:
					c.earliest.Overrode = n
					claims[key] = claim{closed: true}
				default:
					n = n.WithKids(n.Kids)
					claims[key], kept = claim{field: i, earliest: n}, append(kept, n)
				}
			}
			if list := values[i][layer]; list != nil {
				values[i][layer] = list.WithKids(kept)
			}
		}
	}
}

func mergeLists(t *Type, layers []*document.Node) *document.Node {
	var kids []*document.Node
	position := map[string]int{}
	repeats := map[int][]*document.Node{}
	for _, layer := range layers {
		for _, n := range layer.Kids {
			key := ""
			if t.Key != nil {
				key = t.Key(n)
			}
			if i, seen := position[key]; seen && key != "" {
				repeats[i] = append(repeats[i], n)
				continue
			}
			position[key], kids = len(kids), append(kids, n)
		}
	}
	for i, later := range repeats {
		kids[i] = Merge(t.Elem, append([]*document.Node{kids[i]}, later...)...)
	}
	return layers[len(layers)-1].WithKids(kids)
}
