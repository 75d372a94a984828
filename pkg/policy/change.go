package policy

// Kind is the sort of thing that a change is to.
type Kind string

// The kinds of change.
const (
	KindFile            Kind = "file"
	KindDirectory       Kind = "directory"
	KindLink            Kind = "link"
	KindUnit            Kind = "unit"
	KindUser            Kind = "user"
	KindGroup           Kind = "group"
	KindSSHKeys         Kind = "sshKeys"
	KindKernelArguments Kind = "kernelArguments"
	KindOSImage         Kind = "osImage"
	KindExtensions      Kind = "extensions"
	KindKernelType      Kind = "kernelType"
	KindFIPS            Kind = "fips"
	KindPackage         Kind = "package"
	KindIgnition        Kind = "ignition"
)

// Op says whether the config begins, continues or ceases to declare a thing.
type Op string

// The ops of a change.
const (
	Add    Op = "add"
	Modify Op = "modify"
	Remove Op = "remove"
)

// Effect says what an Op does to the host.
type Effect string

// The effects of a change.
const (
	Create  Effect = "create"  // nothing was there
	Adopt   Effect = "adopt"   // it is already as declared; nothing is written
	Replace Effect = "replace" // someone else's is saved and replaced
	Update  Effect = "update"  // ours changes
	Repair  Effect = "repair"  // ours had drifted
	Delete  Effect = "delete"  // nothing was there first
	Restore Effect = "restore" // what was there first comes back
	Release Effect = "release" // it is no longer ours, and nothing is written
)

// Change is one difference between a host and its target. It holds no file
// contents and no password hash.
type Change struct {
	Kind Kind `json:"kind"`
	// Name is a path as declared, or the name of a unit, user or group. All that
	// changes about one unit (file, drop-ins, mask, enablement) is one change.
	Name   string `json:"name"`
	Op     Op     `json:"op"`
	Effect Effect `json:"effect,omitempty"`
	// Details say what differs, such as "contents", "mode 0644 -> 0600" or "enable".
	Details []string `json:"details,omitempty"`
	// Paths are the real paths that the change writes or removes.
	Paths []string `json:"paths,omitempty"`
}

// Inert reports whether the change only begins or ends our management of a thing.
// It writes nothing, and so needs no action.
func (c Change) Inert() bool { return c.Effect == Adopt || c.Effect == Release }
