package desired

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
)

// skipReleased takes out of the new config each entry that an operator has released on
// this host. That lasts until a config drops the entry or changes it.
func (s *State) skipReleased() {
	if len(s.Facts.Ledger.Released) == 0 {
		return
	}
	rest := *s.To
	rest.Entries = slices.DeleteFunc(slices.Clone(rest.Entries), func(e config.Entry) bool {
		if !s.Facts.Ledger.Released[e.Path] {
			return false
		}
		if !declaredAlike(model.FindEntry(s.From, e.Path), e) {
			s.Warn("%s was released on this host, and is managed again, since its entry has changed", e.Path)
			return false
		}
		if s.Ledger.Released == nil {
			s.Ledger.Released = map[string]bool{}
		}
		s.Ledger.Released[e.Path] = true
		s.Warn("%s is released on this host, so its entry is not applied; drop it from the config, or change it to have it managed again", e.Path)
		return true
	})
	s.To = &rest
}

// declaredAlike compares two entries as they are stored, apart from their notify.
func declaredAlike(old *config.Entry, e config.Entry) bool {
	if old == nil {
		return false
	}
	e.Notify = old.Notify
	before, errBefore := json.Marshal(old)
	after, errAfter := json.Marshal(e)
	return errBefore == nil && errAfter == nil && bytes.Equal(before, after)
}
