package derive

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/internal/unit"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
	"github.com/mcagent/mcagent/pkg/plan/internal/quadlets"
	"github.com/mcagent/mcagent/pkg/policy"
)

// editedObject gives the network or volume of a quadlet whose own settings change
// under the same name. Podman alters none that exists, at a boot either.
func editedObject(old, next *unit.Unit) (object model.PodmanObject, edited bool) {
	section := quadlets.Section(next)
	if section != "Network" && section != "Volume" || quadlets.Section(old) != section || unit.IsTemplate(next.Name) ||
		old.Bool(section, "NetworkDeleteOnStop", false) {
		return object, false
	}
	nameOf := func(q *unit.Unit) string {
		return cmp.Or(unit.Expand(q.Value(section, section+"Name"), q.Name), "systemd-"+strings.TrimSuffix(path.Base(q.Path), path.Ext(q.Path)))
	}
	differs := func(s unit.Setting) bool {
		ofTheService := s.Key == "ServiceName" || s.Key == "NetworkDeleteOnStop" || s.Key == section+"Name"
		return s.Section == section && !ofTheService && !slices.Equal(old.Values(section, s.Key), next.Values(section, s.Key))
	}
	object = model.PodmanObject{Kind: strings.ToLower(section), Name: nameOf(next)}
	return object, nameOf(old) == object.Name && slices.ContainsFunc(slices.Concat(old.Settings, next.Settings), differs)
}

// recreateObject removes an edited network or volume while its containers are stopped.
// The restart of its service then creates it anew.
func recreateObject(c *Context, service string) {
	old, next := c.Units.Versions(service)
	object, edited := editedObject(old, next)
	if !edited {
		return
	}
	object.User, object.UID = c.User.Name, c.User.UID
	state := c.inspect(object, old)
	var others []string
	for _, container := range slices.Sorted(maps.Keys(state.Containers)) {
		was, _ := c.Units.Versions(cmp.Or(state.Containers[container], service))
		if c.Undo {
			_, was = c.Units.Versions(was.Name)
		}
		if was.Name == service || quadlets.Section(was) == "" {
			c.Refuse("Podman must recreate the " + object.Kind + " " + object.Name + ", and the container " + container +
				", which is no quadlet, uses it: remove that container first, or give the " + object.Kind + " a new " + quadlets.Section(next) + "Name=")
			return
		}
		if !slices.Contains(was.Words("Unit", "Requires"), service) {
			others = model.AppendNew(others, was.Name)
		}
	}
	if state.HoldsData {
		c.Refuse("Podman must recreate the volume " + object.Name + ", which would lose its data: give it a new VolumeName= and copy the data over, " +
			"or save the data and remove the volume with `podman volume rm` first")
		return
	}
	// systemd stops and starts the containers that require the service. The others name the object alone.
	for _, name := range append(others, service) {
		c.Ask(model.Action{Phase: model.PhaseWrite, Type: policy.Stop, Unit: name, IfActive: true}, "Podman must recreate the "+object.Kind)
	}
	c.Ask(model.Action{
		Type: policy.Run, Command: object.Command(object.Kind, "rm", object.Name), Lasting: true,
		Removes: &model.PodmanRemoval{PodmanObject: object, Services: append(others, service), Created: state.Created, Undo: c.Undo},
	}, "")
	for _, name := range others {
		c.Ask(model.Action{Type: policy.DaemonReload}, "")
		c.Ask(model.Action{Type: policy.Restart, Unit: service}, "")
		if c.Units.Exists(name) {
			c.Ask(model.Action{Type: policy.Start, Unit: name, IfActive: true}, name+" uses the "+object.Kind)
		}
	}
}

// inspect asks a running host. Of any other, it assumes that nothing is in the way.
func (c *Context) inspect(object model.PodmanObject, old *unit.Unit) model.PodmanState {
	if c.Podman == nil {
		if object.Kind == model.PodmanVolume && old.Value("Volume", "Device") == "" {
			c.Assume("the volume " + object.Name + " is empty; a host where it holds data refuses the change")
		}
		return model.PodmanState{}
	}
	state, err := c.Podman(object)
	if err != nil {
		c.Refuse("cannot inspect the " + object.Kind + " " + object.Name + ": " + err.Error())
	}
	return state
}

// refuseIdleRecreation is for a user whose manager does not run, and so could not create the object anew.
func refuseIdleRecreation(c *Context, user User) {
	old, next := &unit.Unit{Path: c.Name, Settings: c.Old.Settings(c.Name)}, &unit.Unit{Path: c.Name, Settings: c.Next.Settings(c.Name)}
	if object, edited := editedObject(old, next); edited && c.Op == policy.Modify {
		c.Refuse("Podman must recreate the " + object.Kind + " " + object.Name + " of user " + user.Name +
			", whose manager does not run: start it with `systemctl start " + user.Manager() + "` first")
	}
}
