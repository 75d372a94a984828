package version

import "testing"

func TestTheLinkersVersionWins(t *testing.T) {
	if got := String(); got != "devel" {
		t.Errorf("a test binary has the version %q", got)
	}
	release = "1.2.0"
	t.Cleanup(func() { release = "" })
	if got := String(); got != "1.2.0" {
		t.Errorf("a release has the version %q", got)
	}
}
