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
