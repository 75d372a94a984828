package reboots

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mcagent/mcagent/pkg/internal/member"
	"github.com/mcagent/mcagent/test/rig"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// play runs a story, and says after each "look" what the host needs.
func play(story string) string {
	var m Memory
	var answers []string
	h := Host{BootID: "boot", Now: epoch, Uptime: 24 * time.Hour}
	for word := range strings.FieldsSeq(story) {
		h.Now, h.Uptime = h.Now.Add(time.Second), h.Uptime+time.Second
		switch word {
		case "raise":
			h.Flag = Flag{"the flag", h.Now}
		case "clear":
			h.Flag = Flag{}
		case "boot":
			h.BootID, h.NextBoot = h.BootID+"+", nil // The uptime goes on, as in a container.
		case "later":
			h.Now, h.Uptime = h.Now.Add(2*time.Hour), h.Uptime+2*time.Hour
		case "busy", "idle":
			h.Busy = word == "busy"
		case "defer":
			h.NextBoot = []string{"/etc/x"}
		case "look":
			switch f, _ := m.Observe(h, member.RebootRequest{}); {
			case f.Required():
				answers = append(answers, "required")
			case f.Stuck != "":
				answers = append(answers, "stuck")
			default:
				answers = append(answers, "none")
			}
		}
	}
	return strings.Join(answers, " ")
}

func TestWhichFlagsCount(t *testing.T) {
	for _, tt := range []struct{ name, story, want string }{
		{"a boot clears it", "look raise look boot clear look", "none required none"},
		{"it survives", "raise look boot look later look boot look", "required stuck stuck stuck"},
		{"each boot raises it", "raise look boot clear busy look raise idle look boot raise look", "required none stuck stuck"},
		{"a stuck one is raised anew", "raise look boot look later raise look boot look", "required stuck required stuck"},
		{"a slow boot raises it", "raise look boot later raise look", "required stuck"},
		{"it is raised soon after a boot", "raise look boot clear look raise look", "required none required"},
		{"it is raised soon after each boot", "look later raise look" + strings.Repeat(" boot clear look raise look", 4) + " later raise look clear look raise look",
			"none required none required none required none required none stuck stuck none required"},
		{"changes await the next boot", "defer look boot look", "required none"},
		{"changes await the next boot beside a stuck flag", "raise look boot look defer look", "required stuck required"},
	} {
		rig.Equal(t, tt.name, play(tt.story), tt.want)
	}
}

func TestWhichRequestsAreDue(t *testing.T) {
	flag := Flag{"the flag", epoch}
	for _, tt := range []struct {
		name    string
		request member.RebootRequest
		host    Host
		want    string
	}{
		{"it is not granted", member.RebootRequest{}, Host{}, "due false, ended false"},
		{"it is granted", member.RebootRequest{Granted: true}, Host{}, "due true, ended false"},
		{"the host has an obstacle", member.RebootRequest{Granted: true}, Host{Obstacle: "no"}, "due false, ended false"},
		{"it is cancelled", member.RebootRequest{Granted: true, Cancelled: true}, Host{}, "due false, ended true"},
		{"it is cancelled in a drain", member.RebootRequest{Granted: true, Cancelled: true}, Host{Busy: true}, "due false, ended false"},
		{"none is required", member.RebootRequest{IfRequired: true}, Host{}, "due false, ended true"},
		{"one is required", member.RebootRequest{IfRequired: true, Granted: true}, Host{Flag: flag}, "due true, ended false"},
		{"the host cannot tell", member.RebootRequest{IfRequired: true, Granted: true}, Host{FlagErr: errors.New("no dnf")}, "due false, ended false"},
		{"it found the host on its way down", member.RebootRequest{BootID: "old", Granted: true}, Host{Uptime: time.Second}, "due false, ended true"},
		{"the pool had not heard of an earlier boot", member.RebootRequest{BootID: "old", Granted: true}, Host{Uptime: time.Hour}, "due true, ended false"},
		{"the host's clock is ahead", member.RebootRequest{BootID: "this", Granted: true}, Host{Uptime: time.Second}, "due true, ended false"},
	} {
		tt.request.At, tt.host.BootID, tt.host.Now = epoch, "this", epoch.Add(time.Minute)
		f, due := new(Memory).Observe(tt.host, tt.request)
		rig.Equal(t, tt.name, fmt.Sprintf("due %t, ended %t", due, f.Ended), tt.want)
	}
}
