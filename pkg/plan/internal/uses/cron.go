package uses

import (
	"path"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/plan/internal/crontab"
)

var scriptTypes = strings.Fields(".sh .env .py .pl .rb .php")

// cronJobsOf gives a source for the declared jobs, if the unit is cron's, and else nil.
func (x *Index) cronJobsOf(name string) *source {
	if name != "cron.service" && name != "crond.service" {
		return nil
	}
	// A job may copy or check the file of any service, so it accounts only for its programs and their variables.
	from := &source{unit: name, setting: "a job", readsAnew: func(link Link, file string) bool {
		return link == Named && (slices.Contains(scriptTypes, path.Ext(file)) || x.host.Stat(file).Mode&0o111 != 0)
	}}
	for _, e := range x.config.Entries {
		p := process{Index: x, source: from, env: map[string]string{}, budget: newBudget()}
		switch {
		case crontab.IsScript(e.Path):
			p.command([]string{e.Path})
		case crontab.IsTable(e.Path):
			for _, job := range crontab.Parse(e.Path, x.files.text(e.Path)) {
				// What a boot has started may still be running.
				if !job.AtBoot {
					p.shell([]string{"-c", job.Command})
				}
			}
		}
	}
	return from
}
