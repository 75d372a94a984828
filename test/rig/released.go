package rig

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// releasedCommit is the last release, whose agents, servers and states must work with this code.
const releasedCommit = "5306b2e"

// Released returns the path of the last release's binary, which it builds from the
// repository's history. It skips the test in a copy that has no history.
func Released(t testing.TB) string {
	t.Helper()
	repo := repoWithRelease(t)
	dir := Cached(t, "released", releasedCommit, func(dir string) error {
		const script = `mkdir -p "$2/source"; cd "$2/source"; git -C "$0" archive "$1" | tar -x
			go build -buildvcs=false -tags=grpcnotrace -ldflags='-s -w' -o ../mcagent ./cmd/mcagent`
		cmd := exec.Command("sh", "-ec", script, repo, releasedCommit, dir)
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
		return runCmd(cmd)
	})
	return filepath.Join(dir, "mcagent")
}

// ReleasedManifests returns a copy of the last release's templates/kubernetes. It skips the test as [Released] does.
func ReleasedManifests(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	Must(t, Host("sh", "-ec", `git -C "$0" archive "$1:templates/kubernetes" | tar -x -C "$2"`, repoWithRelease(t), releasedCommit, dir))
	return dir
}

func repoWithRelease(t testing.TB) string {
	t.Helper()
	repo := Repo(t)
	if Host("git", "-C", repo, "cat-file", "-e", releasedCommit+"^{commit}") != nil {
		t.Skipf("this copy of the source lacks the commit %s; fetch its history to run this test", releasedCommit)
	}
	return repo
}
