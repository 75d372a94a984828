package rig

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Commands joins the code blocks of a Markdown page whose opening fence ends in mark.
func Commands(t testing.TB, page, mark string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(Repo(t), page))
	Must(t, err)
	var script strings.Builder
	for _, rest := range strings.Split(string(text), "\n```"+mark+"\n")[1:] {
		block, _, _ := strings.Cut(rest, "```")
		script.WriteString(block)
	}
	if script.Len() == 0 {
		t.Fatalf("%s has no block marked %q", page, mark)
	}
	return script.String()
}
