// Package shortlist keeps a long list in a message short.
package shortlist

import (
	"fmt"
	"strings"
)

// Join joins the first limit items, and counts the rest, as in "a, b, and 3 more".
func Join(items []string, limit int, separator string) string {
	if len(items) <= limit {
		return strings.Join(items, separator)
	}
	return fmt.Sprintf("%s%sand %d more", strings.Join(items[:limit], separator), separator, len(items)-limit)
}
