package daemon

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/pkg/internal/executor"
	"github.com/mcagent/mcagent/pkg/internal/member"
	"github.com/mcagent/mcagent/pkg/internal/revocation"
	"github.com/mcagent/mcagent/pkg/internal/sshkey"
	"github.com/mcagent/mcagent/test/rig"
)

const (
	leaked, kept, added = "ssh-ed25519 AAAA leaked\n", "ssh-ed25519 BBBB kept\n", "ssh-ed25519 CCCC added\n"
	keysPath            = "/home/core/.ssh/authorized_keys"
)

var leakedKey = sshkey.In([]byte(leaked), "core")

// keyTestbed has a host with the keys leaked and kept, which its config declares in one of three ways.
type keyTestbed struct {
	*testbed
	way string
}

func inEachWay(t *testing.T, settings string, scenario func(t *testing.T, b keyTestbed)) {
	t.Helper()
	t.Parallel()
	for _, way := range []string{"user", "contents", "append"} {
		t.Run(way, func(t *testing.T) {
			b := keyTestbed{newTestbed(t, drainHooks+settings), way}
			b.editByHand("/etc/passwd", fmt.Sprintf("core:x:%d:%d::/home/core:/bin/sh\n", os.Getuid(), os.Getgid()))
			b.editByHand("/etc/group", fmt.Sprintf("core:x:%d:\n", os.Getgid()))
			b.editByHand("/home/core/.ssh/config", "")
			b.setPolicy("{name: app, paths: [/etc/app], actions: [{run: [app]}], onFailure: rollback}")
			b.declareKeys(leaked + kept)
			b.pass(t.Context())
			b.has(leaked + kept)
			scenario(t, b)
		})
	}
}

// declareKeys gives the source a config with the keys, and with an empty file at each of the paths.
func (b keyTestbed) declareKeys(keys string, paths ...string) {
	owner := fmt.Sprintf("user: {id: %d}, group: {id: %d}", os.Getuid(), os.Getgid())
	var files []string
	for _, path := range paths {
		files = append(files, fmt.Sprintf("{path: %s, %s, contents: {inline: x}}", path, owner))
	}
	users := ""
	switch b.way {
	case "user":
		users = fmt.Sprintf("{name: core, ssh_authorized_keys: [%q]}", keys)
	case "contents":
		files = append(files, fmt.Sprintf("{path: %s, %s, contents: {inline: %q}}", keysPath, owner, keys))
	case "append":
		files = append(files, fmt.Sprintf("{path: %s, %s, append: [{inline: %q}]}", keysPath, owner, keys))
	}
	b.text = fmt.Sprintf("{variant: fcos, version: 1.5.0, passwd: {users: [%s]}, storage: {files: [%s]}}", users, strings.Join(files, ", "))
}

// instruct does what the revoker's goroutine would, so it works in the middle of a pass too.
func (b keyTestbed) instruct(keys member.KeyInstructions) {
	b.t.Helper()
	b.want.Instructions.Keys = keys
	_, err := b.revoker.follow(b.t.Context())
	rig.Must(b.t, err)
}

func (b keyTestbed) revoke() { b.instruct(member.KeyInstructions{Revoke: leakedKey}) }

func (b keyTestbed) has(keys string) {
	b.t.Helper()
	rig.Equal(b.t, "the keys, with the error '"+b.LastError+"',", b.file(keysPath), keys)
}

// settles checks that the host has its target and these keys, with no drift.
func (b keyTestbed) settles(keys string) {
	b.t.Helper()
	for range 2 {
		b.drift.invalidate()
		b.pass(b.t.Context())
	}
	b.has(keys)
	rig.Equal(b.t, "the state", b.report().State, executor.StateDone)
	rig.Equal(b.t, "the drift", fmt.Sprint(b.drift.changes), "[]")
}

func TestARevokedKeyIsNoDriftAndReturnsOnlyWhenThePoolSaysSo(t *testing.T) {
	inEachWay(t, "", func(t *testing.T, b keyTestbed) {
		theirs := ""
		if b.way != "contents" {
			theirs = "ssh-ed25519 DDDD theirs\n"
			b.editByHand(keysPath, leaked+kept+theirs)
		}
		b.revoke()
		b.settles(kept + theirs)
		rig.Equal(t, "the feedback", fmt.Sprint(b.reporter.newest.Feedback.Keys.Revoked), fmt.Sprint(leakedKey))

		// A source that has lost its records says nothing about the key.
		b.want.Instructions = member.Instructions{}
		b.reboot()
		b.settles(kept + theirs)
		rig.Equal(t, "the generation", b.status.Generation, 1)

		b.instruct(member.KeyInstructions{Restore: leakedKey})
		if b.way == "user" {
			b.settles(kept + theirs + leaked)
		} else {
			b.settles(leaked + kept + theirs)
		}
		note := revocation.Read(b.engine.Store())
		rig.Equal(t, "the keys that are still revoked", len(note.Keys), 0)
		rig.Equal(t, "the log", fmt.Sprint(len(note.Log), note.Log[0].Restored, note.Log[1].Restored), "2 false true")
	})
}

func TestARepairLeavesARevokedKeyOut(t *testing.T) {
	inEachWay(t, "", func(t *testing.T, b keyTestbed) {
		b.loop.settings.Drift.Default = "repair"
		b.revoke()
		rig.Must(t, os.Remove(b.root+keysPath))
		b.settles(kept)
		b.editByHand(keysPath, kept+leaked)
		b.settles(kept)
	})
}

func TestAnOlderTargetLeavesARevokedKeyOutAndIsNotBlocked(t *testing.T) {
	inEachWay(t, "", func(t *testing.T, b keyTestbed) {
		b.loop.settings.Drift.Default = "block"
		b.revoke()
		b.declareKeys(leaked+kept+added, "/etc/app")
		b.settles(kept + added)

		// The host forgets the key once neither its config nor its pool names it.
		b.declareKeys(kept+added, "/etc/app")
		b.settles(kept + added)
		b.instruct(member.KeyInstructions{})
		rig.Equal(t, "the keys that are still revoked", len(revocation.Read(b.engine.Store()).Keys), 0)
		b.declareKeys(kept+added+leaked, "/etc/app")
		b.settles(kept + added + leaked)
	})
}

func TestAKeyThatIsRevokedDuringAnUpdateStaysOut(t *testing.T) {
	for _, at := range []string{"run leave", "reboot"} {
		for name, before := range map[string]string{"that keeps it": leaked + kept, "that adds it": kept} {
			t.Run(at+" "+name, func(t *testing.T) {
				inEachWay(t, "", func(t *testing.T, b keyTestbed) {
					b.declareKeys(before)
					b.settles(before)
					b.system.Hook = func(request string) error {
						if request == at {
							b.revoke()
							rig.Equal(t, "the key is there at once", strings.Contains(b.file(keysPath), leaked), false)
						}
						return nil
					}
					b.declareKeys(leaked+kept+added, "/etc/unexplained")
					b.pass(t.Context())
					b.has(kept + added)
					b.reboot()
					b.settles(kept + added)
					rig.Equal(t, "the reboots", strings.Count(b.requests(), "reboot"), 1)
				})
			})
		}
	}
}

func TestARollbackLeavesARevokedKeyOut(t *testing.T) {
	inEachWay(t, "", func(t *testing.T, b keyTestbed) {
		runs := 0
		b.system.Hook = func(request string) error {
			if request != "run app" {
				return nil
			}
			if runs++; runs > 1 {
				b.has(kept) // The old files are back, and only the executor has been at them.
				return nil
			}
			b.revoke()
			return errors.New("it broke")
		}
		b.declareKeys(kept+added, "/etc/app")
		b.pass(t.Context())
		rig.Equal(t, "the runs of the command", runs, 2)
		rig.Equal(t, "it has rolled back", b.status.Update == nil && b.status.Failure.RolledBack, true)
		b.has(kept)
		rig.Equal(t, "the drift", fmt.Sprint(b.drift.changes), "[]")
	})
}

func TestAHeldHostLosesTheKeyAndAnObserverSaysWhyItDoesNot(t *testing.T) {
	inEachWay(t, "", func(t *testing.T, b keyTestbed) {
		b.options.ObserveOnly, b.want.Instructions.Keys.Revoke = true, sshkey.In([]byte(leaked+kept), "core")
		b.pass(t.Context())
		b.has(leaked + kept)
		rig.Contains(t, b.reporter.newest.Feedback.Keys.Error, "only observes")

		rig.Must(t, b.engine.Follow(t.Context(), b.Source))
		target, err := b.engine.Planner().RollbackTarget("1")
		rig.Must(t, err)
		target.Hold = true
		_, err = b.engine.Run(t.Context(), target, executor.Options{})
		rig.Must(t, err)
		b.options.ObserveOnly = false
		b.pass(t.Context())
		rig.Equal(t, "it is held", b.status.Held, true)
		b.has("")
		rig.Equal(t, "the users with no keys", fmt.Sprint(b.reporter.newest.Feedback.Keys.UsersWithoutKeys), "[core]")
	})
}

// rollBack does what 'rollback --hold' does, and returns the plan's warnings.
func (b keyTestbed) rollBack(entry string) string {
	b.t.Helper()
	target, err := b.engine.Planner().RollbackTarget(entry)
	rig.Must(b.t, err)
	target.Hold = true
	p, err := b.engine.Planner().Plan(b.t.Context(), target)
	rig.Must(b.t, err)
	_, err = b.engine.Apply(b.t.Context(), p, executor.Options{})
	rig.Must(b.t, err)
	return strings.Join(p.Plan.Warnings, "\n")
}

func TestARollbackBringsBackNoKeyThatThePoolHasTakenAway(t *testing.T) {
	for name, urgently := range map[string]bool{"urgently": true, "in its turn": false} {
		t.Run(name, func(t *testing.T) {
			inEachWay(t, "", func(t *testing.T, b keyTestbed) {
				if urgently {
					b.revoke()
				}
				b.declareKeys(kept + added)
				b.settles(kept + added)
				b.instruct(member.KeyInstructions{})

				rig.Contains(t, b.rollBack("1"), leakedKey[0].String()+" is left out")
				b.has(kept)
				b.pass(t.Context())
				rig.Equal(t, "the feedback", fmt.Sprint(b.reporter.newest.Feedback.Keys.Revoked), fmt.Sprint(leakedKey))
				drift, err := b.engine.Planner().Drift(t.Context())
				rig.Must(t, err)
				rig.Equal(t, "the drift", fmt.Sprint(drift.Changes), "[]")

				// Generation 3 is the first rollback's own, which is newer than any of the pool.
				rig.Equal(t, "a key of the pool's config is left out", strings.Contains(b.rollBack("2"), "left out"), false)
				b.pass(t.Context())
				b.has(kept + added)
				rig.Contains(t, b.rollBack("3"), leakedKey[0].String()+" is left out")
				b.has(kept)

				b.instruct(member.KeyInstructions{Restore: leakedKey})
				rig.Contains(t, b.file(keysPath), leaked)
			})
		})
	}
}

func TestAKeyThatARollbackLeftOutIsForgottenWhenTheHostFollowsAgain(t *testing.T) {
	inEachWay(t, "", func(t *testing.T, b keyTestbed) {
		b.declareKeys(kept)
		b.settles(kept)
		b.rollBack("1")
		rig.Must(t, b.engine.Unhold(t.Context()))
		b.settles(kept)
		rig.Equal(t, "the keys that are still revoked", len(revocation.Read(b.engine.Store()).Keys), 0)
		b.declareKeys(kept + leaked)
		b.settles(kept + leaked)
		b.rollBack("2")
		b.rollBack("1")
		rig.Contains(t, b.file(keysPath), leaked)
	})
}

func TestARollbackOnAHostInNoPoolBringsKeysBack(t *testing.T) {
	for name, following := range map[string]string{"no daemon": "", "a directory": ConfigDir} {
		t.Run(name, func(t *testing.T) {
			inEachWay(t, "", func(t *testing.T, b keyTestbed) {
				rig.Must(t, b.engine.Follow(t.Context(), following))
				b.declareKeys(kept)
				content, err := b.Desired(t.Context())
				rig.Must(t, err)
				loaded, err := content.Load(t.Context())
				rig.Must(t, err)
				target, err := b.targetOf(t.Context(), b.engine, b.loop.settings, loaded)
				rig.Must(t, err)
				target.Source = following
				_, err = b.engine.Run(t.Context(), target, executor.Options{})
				rig.Must(t, err)
				b.has(kept)
				b.rollBack("1")
				rig.Contains(t, b.file(keysPath), leaked)
			})
		})
	}
}

func TestAPlanSaysThatARevokedKeyIsGoneAlready(t *testing.T) {
	inEachWay(t, "", func(t *testing.T, b keyTestbed) {
		if b.way != "user" {
			return // Only a user's keys are named in a plan.
		}
		b.revoke()
		target, err := b.engine.Planner().EmptyTarget()
		rig.Must(t, err)
		p, err := b.engine.Planner().Plan(t.Context(), target)
		rig.Must(t, err)
		rig.Contains(t, fmt.Sprintf("%#v", p.Plan.Changes),
			"already revoked ssh-ed25519 "+sshkey.Fingerprint(leaked), "remove ssh-ed25519 "+sshkey.Fingerprint(kept))
	})
}
