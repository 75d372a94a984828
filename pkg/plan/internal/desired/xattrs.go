package desired

import (
	"bytes"
	"encoding/binary"
	"maps"
	"path"

	"github.com/mcagent/mcagent/pkg/plan/internal/model"
)

const (
	selinuxLabel = "security.selinux"
	accessACL    = "system.posix_acl_access"
	capabilities = "security.capability"
	// imaHash is of a file's contents, so it is wrong for any others.
	imaHash = "security.ima"
)

func withoutLabel(xattrs map[string][]byte) map[string][]byte {
	if _, ok := xattrs[selinuxLabel]; ok {
		xattrs = maps.Clone(xattrs)
		delete(xattrs, selinuxLabel)
	}
	return xattrs
}

// withHostXattrs gives node with the extended attributes of the file that it replaces.
// No config can declare one, so they are all someone else's.
func (s *State) withHostXattrs(p *Path, node model.Node) model.Node {
	if len(p.Have.Xattrs) == 0 || p.Have.Type != model.File || node.Type != model.File {
		return node
	}
	// Whoever could have planted the file must not grant themselves access to the new one.
	if dir := s.Host.Stat(path.Dir(p.Real)); !s.rootControls(dir) && !s.isRoot(p.Have.UID) && p.Have.UID != node.UID {
		return node
	}
	kept := maps.Clone(p.Have.Xattrs)
	if !SameBody(p.Have, node) {
		delete(kept, imaHash)
	}
	if p.Have.UID != node.UID {
		delete(kept, capabilities)
	}
	if p.WasOwned && !s.asWeLeftIt(p, p.Have) || node.Xattrs[selinuxLabel] != nil {
		// A file that was moved here has the label of the place that it came from.
		delete(kept, selinuxLabel)
	}
	own := node.Xattrs
	node.Xattrs = map[string][]byte{}
	maps.Copy(node.Xattrs, own)
	maps.Copy(node.Xattrs, kept)
	return node
}

// withModeInACL gives a node whose ACL agrees with its mode, as chmod(2) leaves it.
func withModeInACL(node model.Node) model.Node {
	// The kernel's format is a version, and then entries of a tag, permissions and an ID.
	const header, entry = 4, 8
	const owner, group, mask, other = 0x01, 0x04, 0x10, 0x20
	acl := bytes.Clone(node.Xattrs[accessACL])
	if acl == nil {
		return node
	}
	at := map[uint16]int{}
	for i := header; i+entry <= len(acl); i += entry {
		at[binary.LittleEndian.Uint16(acl[i:])] = i + 2
	}
	if at[mask] == 0 {
		at[mask] = at[group]
	}
	for tag, shift := range map[uint16]int{owner: 6, mask: 3, other: 0} {
		if i := at[tag]; i != 0 {
			acl[i] = byte(node.Mode >> shift & 0o7)
		}
	}
	node.Xattrs = maps.Clone(node.Xattrs)
	node.Xattrs[accessACL] = acl
	return node
}
