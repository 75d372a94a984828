package crontab

import "testing"

func TestParse(t *testing.T) {
	const system, user = "/etc/cron.d/a", "/var/spool/cron/crontabs/root"
	for _, c := range []struct{ file, line, command, fault string }{
		{system, "*/90 0-23/2 1,31 jan 7 root A=1  run", "A=1 run", ""},
		{system, "-@daily root run", "run", ""},
		{user, "0 0 * * * /opt/run", "/opt/run", ""},
		{system, "0 0 * * * /opt/run now", "", "needs a user between its time and its command"},
		{system, "60 * * * * root run", "", "has a bad minute"},
		{user, "0 0 0 * * run", "", "has a bad day of the month"},
		{user, "0 0 * * run", "", "has no command after its time"},
	} {
		jobs := Parse(c.file, "# a comment\nMAILTO = ops\nPATH=/bin\n\n"+c.line+"\n")
		if len(jobs) != 1 || jobs[0].Line != 5 || jobs[0].Command != c.command || jobs[0].Fault != c.fault {
			t.Errorf("%q gives %+v", c.line, jobs)
		}
	}
}
