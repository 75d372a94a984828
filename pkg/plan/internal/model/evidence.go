package model

// Reader is a unit that the daemon has seen open a file.
type Reader struct {
	Unit string
	// AtStart is set if the unit opened the file while it was starting.
	AtStart bool
	// Repeatedly is set if one run of the unit opened the file at many separate
	// times after its start, as a server does that reads it for each request.
	Repeatedly bool
}

// Owner is the package that a path belongs to. The zero value means that none is known.
type Owner struct {
	Package string
	// Path is what the package owns: the path itself, or a directory above it.
	Path string
	// Services are the services and templates of services that the package
	// installs, whether they run or not.
	Services []string
	// Programs are the names of the programs that it installs.
	Programs []string
}

// Evidence is one reason to believe that a unit reads a file.
type Evidence struct {
	Path string `json:"path"`
	Unit string `json:"unit"`
	// Source is "unit" if the unit's own settings lead to the file, "daemon" if the
	// daemon saw it open the file, and "package" if they belong to one package.
	Source string `json:"source"`
	// How follows the file's name in a reason, as in "which app.service names".
	How string `json:"how"`
	// EachUse is set if the unit reads the file anew at each use, and so needs no action.
	EachUse bool `json:"eachUse,omitempty"`
	// Stopped is set if the unit takes the change up when someone starts it, and so needs no action.
	Stopped bool `json:"stopped,omitempty"`
	// Incidental is set if the unit runs jobs of all kinds, as cron does. The
	// file may well have another reader, so this does not cover it.
	Incidental bool `json:"incidental,omitempty"`
}

// WhyNoAction says why the unit needs no action, or gives "" if it needs one.
func (e Evidence) WhyNoAction() string {
	switch {
	case e.EachUse:
		return e.Unit + " reads it anew at each use"
	case e.Stopped:
		return e.Unit + " is not running"
	}
	return ""
}
