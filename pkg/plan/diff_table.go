package plan

import (
	"slices"
	"strconv"
	"strings"
	"sync"
)

// The account files, by their names in /etc.
const (
	passwdFile  = "passwd"
	shadowFile  = "shadow"
	groupFile   = "group"
	gshadowFile = "gshadow"
)

// The fields of the account files, counted from 0.
const (
	fieldPassword = 1
	fieldID       = 2 // passwd and group
	fieldGID      = 3 // passwd
	fieldMembers  = 3 // group and gshadow
	fieldGecos    = 4
	fieldHome     = 5
	fieldShell    = 6
)

// noPassword matches no password. Unlike "!", it does not make sshd refuse keys too.
const noPassword = "*"

// table is one account file, and our holds on its lines.
type table struct {
	*sheet
	name string
	// vendor has the lines that nss-altfiles reads from /usr/lib, as on Fedora CoreOS.
	vendor map[string]string
	holds  map[string]LineClaim
	// spare has the lines that we had made, until the config asks for them again.
	spare map[string]string
}

// field gives one field of a record's first line, which is the one that counts.
func field(line string, i int) string {
	line, _, _ = strings.Cut(line, "\n")
	if fields := strings.Split(line, ":"); i < len(fields) {
		return fields[i]
	}
	return ""
}

func withField(line string, i int, value string) string {
	line, rest, repeated := strings.Cut(line, "\n")
	fields := strings.Split(line, ":")
	for len(fields) <= i {
		fields = append(fields, "")
	}
	if fields[i] = value; repeated {
		return strings.Join(fields, ":") + "\n" + rest
	}
	return strings.Join(fields, ":")
}

func number(line string, i int) (int, bool) {
	n, err := strconv.Atoi(field(line, i))
	return n, err == nil
}

func members(line string) []string {
	return strings.FieldsFunc(field(line, fieldMembers), func(r rune) bool { return r == ',' })
}

func withMember(line, user string, in bool) string {
	list := members(line)
	if line == "" || slices.Contains(list, user) == in {
		return line
	}
	if list = slices.DeleteFunc(list, func(name string) bool { return name == user }); in {
		list = append(list, user)
	}
	return withField(line, fieldMembers, strings.Join(list, ","))
}

// sameLine reports whether two lines differ in no more than the order of their members.
func (t *table) sameLine(a, b string) bool {
	if a == b || a == "" || b == "" || t.name != groupFile && t.name != gshadowFile {
		return a == b
	}
	return withField(a, fieldMembers, "") == withField(b, fieldMembers, "") &&
		slices.Equal(slices.Sorted(slices.Values(members(a))), slices.Sorted(slices.Values(members(b))))
}

// lift takes our holds off the lines.
func (t *table) lift(holds map[string]LineClaim) {
	for _, name := range sortedKeys(holds) {
		hold, line := holds[name], t.get(name)
		if line == "" {
			t.set(name, hold.Removed)
			continue
		}
		for i, first := range hold.Fields {
			if i == fieldPassword && first == "" && (t.name == passwdFile || t.name == shadowFile) {
				first = noPassword
			}
			line = withField(line, i, first)
		}
		for _, user := range hold.Joined {
			line = withMember(line, user, false)
		}
		for _, user := range hold.Left {
			line = withMember(line, user, true)
		}
		if hold.Made {
			t.spare[name], line = line, ""
		}
		t.set(name, line)
	}
}

// find gives an account's line, from /etc or else from the vendor.
func (t *table) find(name string) string {
	if line := t.get(name); line != "" {
		return line
	}
	return t.vendor[name]
}

func (t *table) hold(name string, change func(*LineClaim)) {
	hold := t.holds[name]
	change(&hold)
	t.holds[name] = hold
}

// add makes a line. One that we had made before comes back as others left it.
func (t *table) add(name, line string) {
	if spare := t.spare[name]; spare != "" {
		line = spare
	}
	t.set(name, line)
	t.hold(name, func(h *LineClaim) { h.Made = true })
}

// local gives an account's line in /etc, which overrides the vendor's.
func (t *table) local(name string) string {
	if t.get(name) == "" {
		t.add(name, t.vendor[name])
	}
	return t.get(name)
}

func (t *table) setField(name string, i int, value string) {
	if t.get(name) == "" && field(t.vendor[name], i) == value {
		return
	}
	line := t.local(name)
	t.hold(name, func(h *LineClaim) {
		if h.Fields == nil {
			h.Fields = map[int]string{}
		}
		if _, held := h.Fields[i]; !held {
			h.Fields[i] = field(line, i)
		}
	})
	t.set(name, withField(line, i, value))
}

func (t *table) setMember(group, user string, in bool) {
	if line := t.find(group); withMember(line, user, in) == line {
		return
	}
	line := t.local(group)
	t.set(group, withMember(line, user, in))
	t.hold(group, func(h *LineClaim) {
		if in {
			h.Joined = append(h.Joined, user)
		} else {
			h.Left = append(h.Left, user)
		}
	})
}

func (t *table) remove(name string) {
	if line := t.get(name); line != "" {
		t.set(name, "")
		t.hold(name, func(h *LineClaim) { h.Removed = line })
	}
}

// usedIDs maps each ID that an account has, or that one of ours had, to the account.
func (t *table) usedIDs() map[int]string {
	used := map[int]string{}
	note := func(lines map[string]string) {
		for _, name := range sortedKeys(lines) {
			if id, ok := number(lines[name], fieldID); ok {
				used[id] = name
			}
		}
	}
	note(t.vendor)
	note(t.first)
	note(t.edited)
	return used
}

// idsIn gives a look-up of IDs in one of a view's account files. It reads on first use.
func idsIn(v *view, file string) func(string) (int, bool) {
	read := sync.OnceValue(func() map[string]string {
		local, _ := v.Read("/etc/" + file)
		vendor, _ := v.Read("/usr/lib/" + file)
		return Accounts.records(slices.Concat(local, []byte("\n"), vendor))
	})
	return func(name string) (int, bool) { return number(read()[name], fieldID) }
}
