package process

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/coreos/go-systemd/v22/journal"
	"k8s.io/klog/v2"
)

// LogToJournal sends logs to the journal with a priority and a field for each
// key, if that is where standard error goes.
func LogToJournal() {
	if ok, _ := journal.StderrIsJournalStream(); ok && journal.Enabled() {
		klog.SetSlogLogger(slog.New(journalHandler{}))
	}
}

type journalHandler struct{ attrs []slog.Attr }

// Enabled leaves the level to klog.
func (journalHandler) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelInfo || klog.V(klog.Level(-level)).Enabled()
}

func (h journalHandler) WithGroup(string) slog.Handler { return h }

func (h journalHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return journalHandler{slices.Concat(h.attrs, attrs)}
}

func (h journalHandler) Handle(_ context.Context, r slog.Record) error {
	text, fields := []string{strings.TrimSpace(r.Message)}, map[string]string{"SYSLOG_IDENTIFIER": "mcagent"}
	r = r.Clone()
	r.AddAttrs(h.attrs...)
	for a := range r.Attrs {
		value := a.Value.Resolve().String()
		fields["MCAGENT_"+strings.Map(fieldRune, strings.ToUpper(a.Key))] = value
		text = append(text, fmt.Sprintf("%s=%q", a.Key, value))
	}
	priority := journal.PriInfo
	if r.Level >= slog.LevelError {
		priority = journal.PriErr
	}
	return journal.Send(strings.Join(text, " "), priority, fields)
}

func fieldRune(r rune) rune {
	if r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' {
		return r
	}
	return '_'
}
