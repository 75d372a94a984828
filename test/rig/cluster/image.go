package cluster

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

// PauseImage is an image on each node whose program waits for a signal.
const PauseImage = "localhost/pause:1"

// BuildImages builds the shipped Dockerfile and the pause image, and returns the
// directory of their archives. The builder is the rig's base with this machine's
// Go and its caches mounted in, so that nothing is downloaded or compiled twice.
func BuildImages(t testing.TB) string {
	t.Helper()
	repo, work, archives := rig.Repo(t), t.TempDir(), t.TempDir()
	buildah := func(args ...string) {
		t.Helper()
		// Namespaces of its own keep it off the network, and take its mounts with it.
		rig.Must(t, rig.Host("unshare", append([]string{"--net", "--mount", "buildah", "--storage-driver=overlay",
			"--root=" + filepath.Join(work, "store"), "--runroot=" + filepath.Join(work, "run")}, args...)...))
	}
	build := func(tag, context string, flags ...string) {
		t.Helper()
		buildah(append(append([]string{"build", "--pull-never", "--isolation=chroot", "--tag=" + tag}, flags...), context)...)
	}
	fromScratch := func(tag, context, steps string) {
		t.Helper()
		file := filepath.Join(work, "Containerfile")
		rig.Must(t, os.WriteFile(file, []byte("FROM scratch\n"+steps), 0o600))
		build(tag, context, "--file="+file)
	}

	out, err := exec.Command("go", "env", "GOROOT", "GOMODCACHE", "GOCACHE").Output()
	rig.Must(t, err)
	dirs := strings.Split(strings.TrimSpace(string(out)), "\n")
	goroot, modules, cache := dirs[0], dirs[1], dirs[2]
	fromScratch("localhost/builder:1", rig.Base(t), `
COPY usr/bin/dash /bin/sh
COPY usr/lib/*-linux-gnu/libc.so.6 usr/lib/*-linux-gnu/ld-linux-*.so.? /lib/
COPY usr/lib/*-linux-gnu/ld-linux-*.so.? /lib64/
COPY etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
WORKDIR /tmp
ENV PATH=`+goroot+`/bin GOROOT=`+goroot+` GOMODCACHE=`+modules+` GOCACHE=`+cache+` GOPROXY=off GOTOOLCHAIN=local
`)
	build("localhost/mcagent:dev", repo, "--build-arg=BUILDER=localhost/builder:1",
		"--volume="+goroot+":"+goroot+":ro", "--volume="+modules+":"+modules+":ro", "--volume="+cache+":"+cache)
	buildah("push", "localhost/mcagent:dev", "docker-archive:"+filepath.Join(archives, "mcagent.tar")+":localhost/mcagent:dev")

	context := t.TempDir()
	rig.Must(t, rig.Host("env", "CGO_ENABLED=0", "go", "-C", repo, "build", "-buildvcs=false", "-o", context, "./test/rig/cluster/pause"))
	fromScratch(PauseImage, context, "COPY pause /\nENTRYPOINT [\"/pause\"]\n")
	buildah("push", PauseImage, "docker-archive:"+filepath.Join(archives, "pause.tar")+":"+PauseImage)
	return archives
}
