package cli

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"golang.org/x/term"

	"github.com/mcagent/mcagent/pkg/internal/display"
)

// printRows writes labels with their texts lined up. It leaves out the rows that have no text.
func (a *app) printRows(rows [][2]string) error {
	w := tabwriter.NewWriter(a.stdout, 0, 0, 1, ' ', 0)
	for _, row := range rows {
		label := row[0] + ":"
		for line := range strings.Lines(row[1]) {
			fmt.Fprintf(w, "%s\t%s\n", display.Escape(label), display.Escape(strings.TrimSuffix(line, "\n")))
			label = ""
		}
	}
	return w.Flush()
}

// printTable writes rows in columns.
func (a *app) printTable(header []string, rows [][]string) error {
	var table strings.Builder
	w := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, strings.Join(header, "\t"))
	for _, row := range rows {
		for _, cell := range row {
			fmt.Fprint(w, display.Escape(cell), "\t")
		}
		fmt.Fprintln(w)
	}
	_ = w.Flush()
	out := bufio.NewWriter(a.stdout)
	for line := range strings.Lines(table.String()) {
		fmt.Fprintln(out, strings.TrimRight(line, " \n"))
	}
	return out.Flush()
}

func showTime(t time.Time) string { return t.Local().Format("2006-01-02 15:04:05 MST") }

// interactive reports whether standard input is a terminal.
func (a *app) interactive() bool {
	f, ok := a.stdin.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// ask asks a question of yes or no. The default is no.
func (a *app) ask(ctx context.Context, question string) bool {
	return isYes(a.prompt(ctx, question+" [y/N]"))
}

func isYes(answer string) bool { return answer == "y" || answer == "yes" }

// prompt gives the answer in lower case. It is empty if the input or ctx ends first.
func (a *app) prompt(ctx context.Context, question string) string {
	fmt.Fprintf(a.stderr, "\n%s ", question)
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(a.stdin).ReadString('\n')
		answers <- line
	}()
	select {
	case line := <-answers:
		if strings.HasSuffix(line, "\n") {
			return strings.ToLower(strings.TrimSpace(line))
		}
	case <-ctx.Done():
	}
	fmt.Fprintln(a.stderr)
	return ""
}
