package boot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

const zincati = "Zincati"

// updaters names the other programs that are set up to update the image.
func (m *Manager) updaters(ctx context.Context) (names []string) {
	if !m.host.Live() {
		return nil
	}
	active, _ := m.host.ActiveUnits(ctx) // With no answer, none is named.
	for _, u := range [][2]string{
		{"zincati.service", zincati}, {"update-engine.service", "update_engine"},
		{"bootc-fetch-apply-updates.timer", "bootc's timer"}, {"rpm-ostreed-automatic.timer", "rpm-ostree's timer"},
	} {
		if slices.Contains(active, u[0]) {
			names = append(names, u[1])
		}
	}
	return names
}

// CheckNextBoot fails if someone else has staged an OS. A reboot would switch to an
// OS that no plan has shown, and a change of our own would drop it. The check
// reads no settings, since it holds whichever backend they choose.
func (m *Manager) CheckNextBoot(ctx context.Context) error {
	if m.partitionStaged(ctx) {
		return errors.New("cannot reboot: update_engine has staged another OS, to which any reboot switches; reboot into it first")
	}
	d, ok := m.backend(m.detected()).(deployments)
	if !ok {
		return nil
	}
	var known note
	if err := m.store.ReadNote(noteName, &known); err != nil || known.Open {
		return err
	}
	// A tool that shows no status fails a change of the OS later, and need not stop a mere reboot.
	s, _ := d.status(ctx)
	if s.booted.ID == "" || s.next == s.booted.ID || known.Leaving == s.booted.ID {
		return nil
	}
	updaters := m.updaters(ctx)
	// Zincati locks its deployment until it reboots. Any other locked one is only a download.
	if s.nextLocked && (!slices.Contains(updaters, zincati) || slices.Contains(known.Downloads, s.nextImage.Ref)) {
		return nil
	}
	drop := "rpm-ostree cleanup --pending"
	if !installed(m.host, "rpm-ostree") {
		drop = "ostree admin undeploy 0"
	}
	return fmt.Errorf("cannot reboot or change the OS: %s has staged the deployment %s; reboot into it first, or stop the updater and run `%s`",
		cmp.Or(strings.Join(updaters, " or "), "someone else"), s.next, drop)
}

// partitionStaged reports whether update_engine has given the other partition the
// next boot, or is about to. Its marker outlasts the service, which may be stopped.
func (m *Manager) partitionStaged(ctx context.Context) bool {
	const client = "update_engine_client"
	if !m.host.Live() || !installed(m.host, client) {
		return false
	}
	if m.host.Exists("/run/update_engine_autoupdate_completed") {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	out, _ := m.host.Output(ctx, client, "-status") // It fails where the service is masked.
	return slices.ContainsFunc(strings.Fields(string(out)), func(field string) bool {
		return field == "CURRENT_OP=UPDATE_STATUS_UPDATED_NEED_REBOOT" || field == "CURRENT_OP=UPDATE_STATUS_FINALIZING"
	})
}

// noteDownload lets CheckNextBoot tell what bootc is about to download from Zincati's deployment.
func (m *Manager) noteDownload(known note, r *record) error {
	if r.Backend != bootcName {
		return nil
	}
	for _, ref := range []string{r.OwnImage.Ref, r.To.Image, r.To.PinnedImage} {
		if ref != "" && !slices.Contains(known.Downloads, ref) {
			known.Downloads = append(known.Downloads, ref)
		}
	}
	return m.store.WriteNote(noteName, known)
}

// neverApplied reports whether a change has left the deployments alone, or is
// already reverted. What is staged then belongs to someone else.
func (m *Manager) neverApplied(ctx context.Context, b backend, r *record) bool {
	var known note
	d, ok := b.(deployments)
	if !ok || m.store.ReadNote(noteName, &known) != nil || known.Open {
		return false
	}
	s, err := d.status(ctx)
	return err == nil && s.booted.ID == r.Base.ID
}
