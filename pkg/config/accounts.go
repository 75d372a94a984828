package config

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/internal/document"
)

func (r *resolver) resolveAccounts() {
	for _, n := range r.merged.Get("passwd", "users").Items() {
		u := User{Name: n.Get("name").Text, Absent: true}
		if !n.Get("shouldExist").False() {
			u = userOf(n)
		}
		r.out.Users = append(r.out.Users, u)
		r.origins.item("user:"+u.Name, n)
	}
	for _, n := range r.merged.Get("passwd", "groups").Items() {
		g := Group{Name: n.Get("name").Text, Absent: n.Get("shouldExist").False()}
		if !g.Absent {
			g.GID, g.PasswordHash, g.System = optionalInt(n.Get("gid")), passwordHashOf(n), n.Get("system").True()
		}
		r.out.Groups = append(r.out.Groups, g)
		r.origins.item("group:"+g.Name, n)
	}
	slices.SortFunc(r.out.Users, func(a, b User) int { return strings.Compare(a.Name, b.Name) })
	slices.SortFunc(r.out.Groups, func(a, b Group) int { return strings.Compare(a.Name, b.Name) })
}

func userOf(n *document.Node) User {
	u := User{
		Name:         n.Get("name").Text,
		UID:          optionalInt(n.Get("uid")),
		PasswordHash: passwordHashOf(n),
		SSHKeys:      sshKeysOf(n.Get("sshAuthorizedKeys")),
		Home:         n.Get("homeDir").Str(),
		Shell:        n.Get("shell").Str(),
		PrimaryGroup: n.Get("primaryGroup").Str(),
		Groups:       n.Get("groups").Strings(),
		NoCreateHome: n.Get("noCreateHome").True(),
		NoUserGroup:  n.Get("noUserGroup").True(),
		System:       n.Get("system").True(),
	}
	if gecos := n.Get("gecos"); !gecos.Empty() {
		u.Gecos = new(gecos.Text)
	}
	return u
}

// passwordHashOf reads an empty hash as "no password will do", as Ignition does.
// In the shadow file it would let anyone in.
func passwordHashOf(account *document.Node) *string {
	n := account.Get("passwordHash")
	if n == nil {
		return nil
	}
	return new(cmp.Or(n.Text, "*"))
}

// sshKeysOf returns one key an element, though people paste several into one.
func sshKeysOf(list *document.Node) []string {
	var keys []string
	seen := map[string]bool{}
	for _, n := range list.Items() {
		for key := range strings.Lines(n.Text) {
			if key = strings.TrimSpace(key); key != "" && key[0] != '#' && !seen[key] {
				keys, seen[key] = append(keys, key), true
			}
		}
	}
	return keys
}
