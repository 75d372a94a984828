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
