package model

import "slices"

// SortedSet gives the strings of some lists, sorted and each once.
func SortedSet(lists ...[]string) []string {
	all := slices.Concat(lists...)
	slices.Sort(all)
	return slices.Compact(all)
}

// AppendNew appends the elements that a short list does not have yet.
func AppendNew[T comparable](list []T, elements ...T) []T {
	for _, element := range elements {
		if !slices.Contains(list, element) {
			list = append(list, element)
		}
	}
	return list
}

// LineSet is an ordered set of messages.
type LineSet struct {
	Lines []string
	seen  map[string]bool
}

// Add ignores a line that the set has.
func (s *LineSet) Add(line string) {
	if s.seen == nil {
		s.seen = map[string]bool{}
	}
	if !s.seen[line] {
		s.seen[line] = true
		s.Lines = append(s.Lines, line)
	}
}
