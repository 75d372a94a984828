// Package crontab reads the tables of Debian's cron and of cronie.
package crontab

import (
	"path"
	"slices"
	"strconv"
	"strings"
)

// Job is one line of a table that is no comment and sets no variable.
type Job struct {
	Line int
	// Text is the line, with single spaces.
	Text    string
	Command string
	AtBoot  bool
	// Fault says why cron rejects the line, and quotes nothing of it. Not every fault is found.
	Fault string
}

// IsTable reports whether cron reads a file as a table.
func IsTable(file string) bool {
	return file == "/etc/crontab" || isIn(file, "/etc/cron.d", "/var/spool/cron", "/var/spool/cron/crontabs")
}

// IsScript reports whether cron runs a file through run-parts.
func IsScript(file string) bool {
	return isIn(file, "/etc/cron.hourly", "/etc/cron.daily", "/etc/cron.weekly", "/etc/cron.monthly")
}

func isIn(file string, dirs ...string) bool {
	return strings.Contains(file, "/cron") && slices.Contains(dirs, path.Dir(file))
}

// Parse gives the jobs of a table. Those in /etc name a user before the command.
func Parse(file, text string) []Job {
	var jobs []Job
	for i, line := range strings.Split(text, "\n") {
		words := strings.Fields(line)
		if len(words) == 0 || words[0][0] == '#' || strings.Contains(words[0], "=") || len(words) > 1 && words[1][0] == '=' {
			continue
		}
		job := Job{Line: i + 1, Text: strings.Join(words, " "), AtBoot: words[0] == "@reboot"}
		job.Command, job.Fault = commandOf(words, strings.HasPrefix(file, "/etc/"))
		jobs = append(jobs, job)
	}
	return jobs
}

var timeFields = [...]struct {
	name      string
	low, high int
}{{"minute", 0, 59}, {"hour", 0, 23}, {"day of the month", 1, 31}, {"month", 1, 12}, {"day of the week", 0, 7}}

func commandOf(words []string, hasUser bool) (command, fault string) {
	times := len(timeFields)
	// With a dash in front, cronie does not log the job.
	if strings.HasPrefix(strings.TrimPrefix(words[0], "-"), "@") {
		times = 1
	}
	if len(words) <= times {
		return "", "has no command after its time"
	}
	for i, field := range timeFields[:times] {
		if !inRange(words[i], field.low, field.high) {
			return "", "has a bad " + field.name
		}
	}
	words = words[times:]
	if hasUser {
		if len(words) == 1 || strings.Contains(words[0], "/") {
			return "", "needs a user between its time and its command"
		}
		words = words[1:]
	}
	return strings.Join(words, " "), ""
}

// inRange checks the numbers of a field such as 1-5,10-40/2. Names and steps are left to cron.
func inRange(field string, low, high int) bool {
	for part := range strings.SplitSeq(field, ",") {
		part, _, _ = strings.Cut(part, "/")
		for bound := range strings.SplitSeq(part, "-") {
			if n, err := strconv.Atoi(bound); err == nil && (n < low || n > high) {
				return false
			}
		}
	}
	return true
}
