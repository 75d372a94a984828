package boot

import (
	"fmt"
	"testing"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/test/rig"
)

// standIn answers questions from files, and logs each other command.
const standIn = `case "${0##*/} $*" in
*" status --json") cat status.${0##*/} ;;
*" kargs") echo root=/dev/a a=1 ostree=/ostree/boot.1/os/0 ;;
*" --help") cat help ;;
*) echo "${0##*/} $*" >>log ;;
esac`

const (
	oldImage = "registry.example/os:1"
	newImage = "registry.example/os@sha256:2"
)

var newOS = config.OS{Image: "registry.example/os:2", PinnedImage: newImage, KernelArguments: []string{"b=1", "b=2"}, AbsentKernelArguments: []string{"a=1"}}

func rpmDeployment(n int, ref string, booted bool, packages string) string {
	return fmt.Sprintf(`{"booted": %t, "checksum": "c%d", "serial": 0, "container-image-reference": "ostree-unverified-registry:%s",
		"container-image-reference-digest": "sha256:%[2]d", "requested-packages": [%[4]s]}`, booted, n, ref, packages)
}

func TestRPMOSTree(t *testing.T) {
	s := newScratch(t, rig.Files{"/usr/bin/rpm-ostree": standIn, "/run/ostree-booted": "", kubeletSecret: "{}"})
	s.active = []string{"zincati.service"}
	shows := func(first, second string) { s.write("/status.rpm-ostree", `{"deployments": [`+first+second+`]}`) }
	shows(rpmDeployment(1, oldImage, true, ""), "")
	facts, err := s.Facts(t.Context(), config.OS{})
	must(t, err)
	rig.Equal(t, "the facts", fmt.Sprint(facts), "{rpm-ostree [] [root=/dev/a a=1] ["+oldImage+" registry.example/os@sha256:1] [Zincati]}")

	to := newOS
	to.Extensions, to.KernelType = []string{"kerberos"}, "realtime"
	r, err := s.prepare(config.OS{}, to)
	must(t, err)
	const rebase = "rpm-ostree rebase --experimental ostree-unverified-registry:" + newImage
	s.ran(rebase+" --download-only", "rpm-ostree install --download-only --idempotent --allow-inactive krb5-workstation libkadm5")
	must(t, s.Apply(t.Context(), r))
	s.ran(rebase,
		"rpm-ostree override remove kernel kernel-core kernel-modules kernel-modules-core kernel-modules-extra "+
			"--install=kernel-rt-core --install=kernel-rt-modules --install=kernel-rt-modules-extra",
		"rpm-ostree install --idempotent --allow-inactive krb5-workstation libkadm5",
		"rpm-ostree kargs --delete-if-present=a=1", "rpm-ostree kargs --append=b=1 --append=b=2")

	// The old deployment boots, and then a new one that lacks a package.
	wantError(t, s.Verify(t.Context(), r, false), "has booted "+oldImage)
	shows(rpmDeployment(2, newImage, true, `"libkadm5"`), ","+rpmDeployment(1, oldImage, false, ""))
	wantError(t, s.Verify(t.Context(), r, false), "lacks kernel-rt-core")
	_, err = s.prepare(to, config.OS{Image: to.Image, PinnedImage: newImage})
	wantError(t, err, "not committed")

	// A rollback swaps, so it must not be repeated.
	must(t, s.Revert(t.Context(), r))
	shows(rpmDeployment(1, oldImage, false, ""), ","+rpmDeployment(2, newImage, true, ""))
	must(t, s.Revert(t.Context(), r))
	s.ran("rpm-ostree rollback")

	_, err = s.prepare(config.OS{}, config.OS{Extensions: []string{"nonesuch"}})
	wantError(t, err, "nonesuch", "usbguard")
}

func bootcDeployment(n int, ref string) string {
	return fmt.Sprintf(`{"image": {"image": {"image": %q, "transport": "registry", "signature": "containerPolicy"}, "imageDigest": "sha256:%d"},
		"incompatible": false, "ostree": {"checksum": "c%[2]d", "deploySerial": 0}}`, ref, n)
}

func TestBootc(t *testing.T) {
	s := newScratch(t, rig.Files{"/usr/bin/bootc": standIn, "/usr/bin/ostree": standIn, "/run/ostree-booted": "", "/help": "--download-only"})
	shows := func(staged, booted, rollback string) {
		s.write("/status.bootc", fmt.Sprintf(`{"status": {"staged": %s, "booted": %s, "rollback": %s, "rollbackQueued": false}}`, staged, booted, rollback))
	}
	old, next := bootcDeployment(1, oldImage), bootcDeployment(2, newImage)
	shows("null", old, "null")
	_, err := s.prepare(config.OS{}, newOS)
	wantError(t, err, "kernelArguments", "bootc")

	s.write("/usr/bin/rpm-ostree", standIn)
	r, err := s.prepare(config.OS{}, newOS)
	must(t, err)
	s.ran("bootc switch --download-only --enforce-container-sigpolicy " + newImage)
	shows(next, old, "null")
	must(t, s.Apply(t.Context(), r))
	s.ran("ostree admin undeploy 0", "bootc switch --enforce-container-sigpolicy "+newImage,
		"rpm-ostree kargs --delete-if-present=a=1", "rpm-ostree kargs --append=b=1 --append=b=2")

	shows("null", next, old)
	s.write("/proc/cmdline", "root=/dev/a b=1 b=2")
	must(t, s.Verify(t.Context(), r, false))
	must(t, s.Revert(t.Context(), r))
	s.ran("bootc rollback")
	wantError(t, s.Verify(t.Context(), r, true), "not the earlier "+oldImage)

	// A config that drops the image goes back to the host's own.
	must(t, s.Commit(t.Context(), r))
	s.write("/help", "")
	_, err = s.prepare(newOS, config.OS{})
	must(t, err)
	s.ran("rpm-ostree rebase --experimental ostree-unverified-registry:" + oldImage + " --download-only")
}
