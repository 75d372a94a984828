package model

import "cmp"

// LiveFacts is what only a running host can tell. Each function is asked only if
// a change calls for it, and is nil for an offline tree and for an imagined host.
type LiveFacts struct {
	// UserUnits lists the active and the failed units of a user's own manager, sorted.
	UserUnits func(user string) (active, failed []string, err error)
	// UnitsUsing names the units whose processes have a directory, or something below
	// it, open or as their working directory.
	UnitsUsing func(dir string) ([]string, error)
	// Podman inspects a network or a volume.
	Podman func(PodmanObject) (PodmanState, error)
}

// The kinds of [PodmanObject].
const (
	PodmanNetwork = "network"
	PodmanVolume  = "volume"
)

// PodmanObject is the network or the volume that a quadlet creates.
type PodmanObject struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	// User and UID are set for a rootless one.
	User string `json:"user,omitempty"`
	UID  string `json:"uid,omitempty"`
}

// Command gives a command of the Podman that has the object.
func (o PodmanObject) Command(args ...string) []string {
	if o.User == "" {
		return append([]string{"podman"}, args...)
	}
	return append([]string{"runuser", "-u", o.User, "--", "env", "XDG_RUNTIME_DIR=/run/user/" + cmp.Or(o.UID, "UID"), "podman"}, args...)
}

// PodmanState is what Podman says of a [PodmanObject].
type PodmanState struct {
	// Created tells it from another of the same name. It is empty if there is none.
	Created string
	// Containers maps each container that uses it to the service that runs the container, or "".
	Containers map[string]string
	// HoldsData is set for a volume whose files would go with it.
	HoldsData bool
}

// PodmanRemoval removes a [PodmanObject], so that its quadlet's service creates it anew.
type PodmanRemoval struct {
	PodmanObject
	// Services use or create the object, and are stopped first.
	Services []string `json:"services"`
	// Created is that of the object before the update. The update removes only that
	// one, and with Undo set, its rollback only another. So each can be repeated.
	Created string `json:"created,omitempty"`
	Undo    bool   `json:"undo,omitempty"`
}

// Mount is a directory at which an update mounts, unmounts or replaces a file system.
type Mount struct {
	// Point is a real path.
	Point string `json:"point"`
	Unit  string `json:"unit"`
	// Before and After say whether something is mounted there. If both are set, a boot replaces it.
	Before bool `json:"before,omitempty"`
	After  bool `json:"after,omitempty"`
	// ByBoot is set if no action changes the mount, but the plan's reboot.
	ByBoot bool `json:"byBoot,omitempty"`
	// Paths are those of the new config at or below Point. They are written once the mount has changed.
	Paths []string `json:"paths,omitempty"`
}
