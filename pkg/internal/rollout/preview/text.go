package preview

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/internal/display"
	"github.com/mcagent/mcagent/pkg/internal/member"
	"github.com/mcagent/mcagent/pkg/internal/shortlist"
)

const (
	// namedHosts is how many of a group's hosts are named, except in JSON.
	namedHosts = 20
	// markdownBudget keeps a comment below GitHub's limit of 65,536 characters.
	markdownBudget = 60_000
)

// A section is a heading and the lines below it. Its texts are not escaped yet.
type section struct {
	// title is in our own words, but for the pool's name.
	title string
	hosts []string
	lines []string
}

// sections puts the hosts that have no plan first, so that a comment which is cut short still names them.
func (r *Result) sections() (all []section) {
	add := func(g Group, what string, lines ...string) {
		all = append(all, section{fmt.Sprintf("Pool %s, %s: %s", g.Pool, display.Count(len(g.Hosts), "host"), what), g.Hosts, lines})
	}
	for _, g := range r.Refused {
		add(g, "refused", strings.Split(g.Reason, "\n")...)
	}
	for _, g := range r.Unanswered {
		add(g, "no answer", g.Reason)
	}
	for _, g := range r.Plans {
		p, what := g.Plan, "no changes"
		if !isEmpty(p) {
			what = display.Count(p.Changes.Count, "change") + ", disruption " + p.Disruption.String()
		}
		add(g, what, slices.Concat(linesOf(p.Changes, ""), linesOf(p.Actions, "> "), linesOf(p.Warnings, "warning: "))...)
	}
	if len(r.Unmanaged) > 0 {
		s := section{title: "In no pool: " + display.Count(len(r.Unmanaged), "host")}
		for _, u := range r.Unmanaged {
			if s.hosts = append(s.hosts, u.Name); !slices.Contains(s.lines, u.Why) {
				s.lines = append(s.lines, u.Why)
			}
		}
		all = append(all, s)
	}
	return all
}

func linesOf(l member.Lines, prefix string) (lines []string) {
	for _, line := range l.First {
		lines = append(lines, prefix+line)
	}
	if more := l.Count - len(l.First); more > 0 {
		lines = append(lines, fmt.Sprintf("%sand %d more", prefix, more))
	}
	return lines
}

func (s section) hostList() string { return display.Escape(shortlist.Join(s.hosts, namedHosts, ", ")) }

func (s section) body(indent string) string {
	var b strings.Builder
	for _, line := range s.lines {
		b.WriteString(indent + display.Escape(line) + "\n")
	}
	return b.String()
}

func (r *Result) totals() string {
	text := fmt.Sprintf("%d of %s to change, %d to drain, %d to reboot", r.Change, display.Count(r.Hosts, "host"), r.Drain, r.Reboot)
	if n := hostsIn(r.Refused); n > 0 {
		text += fmt.Sprintf("; %d refused", n)
	}
	if n := hostsIn(r.Unanswered); n > 0 {
		text += fmt.Sprintf("; %d did not answer", n)
	}
	return text
}

// WriteText writes all but the Warnings.
func (r *Result) WriteText(w io.Writer, p display.Painter) error {
	var b strings.Builder
	for _, s := range r.sections() {
		fmt.Fprintf(&b, "%s\n  on %s\n%s\n", p.Paint(display.Bold, display.Escape(s.title)), s.hostList(), s.body("  "))
	}
	fmt.Fprintf(&b, "%s %s. Disruption: %s\n", p.Paint(display.Bold, "Plan:"), r.totals(), p.Disruption(r.Disruption))
	_, err := io.WriteString(w, b.String())
	return err
}

// WriteMarkdown writes a comment for a pull request. Text from a config or a host
// goes in code spans and blocks, where it can neither mention people nor add markup.
func (r *Result) WriteMarkdown(w io.Writer) error {
	var b strings.Builder
	fmt.Fprintf(&b, "### mcagent plan: %s\n\nDisruption: **%s**\n", r.totals(), r.Disruption)
	all := r.sections()
	if len(r.Warnings) > 0 {
		all = append(all, section{title: "Warnings", lines: r.Warnings})
	}
	left := 0
	for _, s := range all {
		text := "\n#### " + display.Code(display.Escape(s.title)) + "\n"
		if len(s.hosts) > 0 {
			text += "\nOn " + display.Code(s.hostList()) + "\n"
		}
		if len(s.lines) > 0 {
			text += "\n" + display.Fenced("diff", s.body(""))
		}
		if b.Len()+len(text) > markdownBudget {
			left++
		} else {
			b.WriteString(text)
		}
	}
	if left > 0 {
		fmt.Fprintf(&b, "\n_%s left out. The text plan has all._\n", display.Count(left, "section"))
	}
	_, err := io.WriteString(w, b.String())
	return err
}
