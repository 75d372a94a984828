package model

import (
	"path"
	"regexp"
	"slices"
)

// AccountDirectory is a source of nsswitch.conf that asks a server for accounts. Distributions
// list sss on hosts that have no directory, so only its settings say whether it is in use.
type AccountDirectory struct {
	// Settings has the files that set it up, and the directories of such files.
	Settings []string
	// Joined matches the text of a file that joins it to a server. Packages ship
	// files that hold only comments, and Samba's settings are mostly about shares.
	Joined *regexp.Regexp
}

// AccountDirectories returns them by their names in nsswitch.conf.
func AccountDirectories() map[string]AccountDirectory {
	anySetting := regexp.MustCompile(`(?m)^\s*[^#;\s]`)
	return map[string]AccountDirectory{
		"sss":     {[]string{"/etc/sssd/sssd.conf", "/etc/sssd/conf.d"}, anySetting},
		"ldap":    {[]string{"/etc/nslcd.conf", "/etc/ldap.conf", "/etc/libnss-ldap.conf"}, anySetting},
		"winbind": {[]string{"/etc/samba/smb.conf"}, regexp.MustCompile(`(?im)^\s*(security\s*=\s*(ads|domain)|server role\s*=\s*member)`)},
		"nis":     {[]string{"/etc/yp.conf"}, anySetting},
		"hesiod":  {[]string{"/etc/hesiod.conf"}, anySetting},
	}
}

// Reads reports whether a file is one of the directory's settings.
func (d AccountDirectory) Reads(file string) bool {
	return slices.Contains(d.Settings, file) || slices.Contains(d.Settings, path.Dir(file))
}

// IsSetUp reports whether a host is joined to the directory. list gives
// the names in a directory, and read the text of a file, or nothing.
func (d AccountDirectory) IsSetUp(list func(dir string) []string, read func(file string) []byte) bool {
	return slices.ContainsFunc(d.Settings, func(place string) bool {
		joins := func(name string) bool { return d.Joined.Match(read(path.Join(place, name))) }
		return joins("") || slices.ContainsFunc(list(place), joins)
	})
}
