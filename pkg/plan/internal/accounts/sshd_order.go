package accounts

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
)

// sshdNotFirstWins has the keywords whose first value does not hide the later ones. Most
// add up. For the last five that depends on the release, or sshd ignores them.
var sshdNotFirstWins = []string{
	"acceptenv", "allowgroups", "allowusers", "denygroups", "denyusers", "hostcertificate", "hostdsakey", "hostkey", "listenaddress", "port",
	"ipqos", "maxstartups", "persourcenetblocksize", "persourcepenalties", "protocol",
}

// sshdSynonyms maps the old spellings of keywords and values to today's.
var sshdSynonyms = map[string]string{
	"challengeresponseauthentication": "kbdinteractiveauthentication",
	"skeyauthentication":              "kbdinteractiveauthentication",
	"dsaauthentication":               "pubkeyauthentication",
	"pubkeyacceptedkeytypes":          "pubkeyacceptedalgorithms",
	"hostbasedacceptedkeytypes":       "hostbasedacceptedalgorithms",
	"keepalive":                       "tcpkeepalive",
	"without-password":                "prohibit-password",
}

func sshdWord(word string) string {
	word = strings.ToLower(word)
	return cmp.Or(sshdSynonyms[word], word)
}

func sameWords(a, b []string) bool {
	return slices.EqualFunc(a, b, func(a, b string) bool { return sshdWord(a) == sshdWord(b) })
}

// checkSSHDSettings refuses a declared setting that sshd would not take.
func (a *Accounts) checkSSHDSettings() error {
	s := a.state
	if !slices.ContainsFunc(s.To.Entries, func(e config.Entry) bool { return hostview.Within(e.Path, "/etc/ssh") }) {
		return nil
	}
	before, after := readSSHD(s.Before), readSSHD(s.After)
	for i, setting := range after.settings {
		winner, loses := after.winnerOver(i)
		// Drop-ins are there to override the main file, so a config may have both.
		if !loses || !a.declares(setting) || a.declares(winner) && (setting.file == after.files[0] || setting.file == winner.file) {
			continue
		}
		p, other := s.Lookup(s.After.Real(setting.file)), s.Lookup(s.After.Real(winner.file))
		rewritten := p.Redeclared || other != nil && (other.Redeclared || !other.Owned && s.Differs(other))
		err := a.refuseIf(rewritten && !before.passesOver(setting),
			"cannot set %s in %s, line %d: sshd takes the value in %s, line %d; change that file, or use a name that sorts before it",
			setting.keyword, setting.file, setting.line, winner.file, winner.line)
		if err != nil {
			return err
		}
	}
	return a.checkDropInsAreRead(before, after)
}

// checkDropInsAreRead refuses a declared drop-in that sshd_config does not include.
func (a *Accounts) checkDropInsAreRead(before, after *sshdConfig) error {
	s := a.state
	reads := func(c *sshdConfig, file string) bool {
		return slices.ContainsFunc(c.files, func(read string) bool { return s.After.Real(read) == s.After.Real(file) })
	}
	for _, e := range s.To.Entries {
		if isDropIn, _ := path.Match("/etc/ssh/sshd_config.d/*.conf", e.Path); !isDropIn || e.Content == nil || !after.found || reads(after, e.Path) {
			continue
		}
		// An offline tree may get its final sshd_config later.
		isNew := s.Facts.Units != nil && (reads(before, e.Path) || !s.Before.Exists(e.Path) && model.FindEntry(s.From, e.Path) == nil)
		if err := a.refuseIf(isNew, "cannot apply %s: sshd would not read it, since %s has no Include for it", e.Path, after.files[0]); err != nil {
			return err
		}
	}
	return nil
}

// declares reports whether a setting is in the contents that the config gives, or appends.
func (a *Accounts) declares(setting sshdSetting) bool {
	p := a.state.Lookup(a.state.After.Real(setting.file))
	if p == nil || p.Entry == nil {
		return false
	}
	for line := range strings.Lines(a.appendedText(p.Entry)) {
		if keyword, args := splitSSHDLine(line); keyword == setting.keyword && slices.Equal(args, setting.args) {
			return true
		}
	}
	return p.Entry.Content != nil
}

// winnerOver gives the setting that sshd takes wherever the one at index i would
// apply, and reports whether that has another value. The first value counts, but
// one in a Match block goes before all that are in none.
func (c *sshdConfig) winnerOver(i int) (sshdSetting, bool) {
	own := c.settings[i]
	if slices.Contains(sshdNotFirstWins, own.key) {
		return own, false
	}
	for _, inMatch := range [...]bool{true, false} {
		for _, other := range c.settings {
			if other.inMatch == inMatch && other.covers(own) {
				return other, !sameWords(other.args, own.args)
			}
		}
	}
	return own, false
}

// covers reports whether s sets the same thing as other, for each connection that other is for.
func (s sshdSetting) covers(other sshdSetting) bool {
	if s.key != other.key || s.key == "subsystem" && s.args[0] != other.args[0] {
		return false
	}
	return !slices.ContainsFunc(s.matches, func(condition []string) bool {
		return !slices.ContainsFunc(other.matches, func(its []string) bool { return sameWords(condition, its) })
	})
}

// passesOver reports whether the same file has a setting, and it loses there too.
func (c *sshdConfig) passesOver(setting sshdSetting) bool {
	for i, old := range c.settings {
		if old.file == setting.file && old.covers(setting) && sameWords(old.args, setting.args) {
			if _, loses := c.winnerOver(i); loses {
				return true
			}
		}
	}
	return false
}
