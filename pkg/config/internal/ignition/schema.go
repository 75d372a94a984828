// Package ignition reads Ignition configs of specs 2 and 3 into checked trees
// of the latest spec.
//
// Ignition's own parser is too slow for large configs and knows no spec 2.
package ignition

import (
	"strconv"
	"sync"

	s "github.com/mcagent/mcagent/pkg/config/internal/schema"
	"github.com/mcagent/mcagent/pkg/internal/document"
)

var spec3 struct {
	once sync.Once
	t    *s.Type
}

// Schema returns the shape of spec 3.
func Schema() *s.Type {
	spec3.once.Do(func() {
		args := s.Set(s.Text().With(CheckKernelArguments))
		spec3.t = s.Object(
			s.Opt("ignition", settings()),
			s.Opt("storage", storage()),
			s.Opt("systemd", s.Object(s.Opt("units", s.Keyed("name", systemdUnit())))),
			s.Opt("passwd", passwd()),
			s.Opt("kernelArguments", s.Object(
				s.Opt("shouldExist", args).AsRival(),
				s.Opt("shouldNotExist", args).AsRival(),
			)).From(3),
		)
	})
	return spec3.t
}

// resource returns the shape of a source, which has had compression since a minor version.
func resource(compression int) *s.Type {
	header := s.Object(s.Req("name", s.Text()), s.Opt("value", s.Text())).With(checkHeader)
	// A header with no value takes an earlier one away.
	header.Inherits = never
	t := s.Object(
		s.Opt("source", s.Text().With(checkSource)),
		s.Opt("compression", s.Text().With(checkCompression)).From(compression),
		s.Opt("httpHeaders", s.Keyed("name", header)).From(1),
		s.Opt("verification", s.Object(s.Opt("hash", s.Text().With(checkHash)))),
	).With(checkResource)
	// The other fields describe the source, and are wrong for another one.
	t.Inherits = func(earlier, later *document.Node) bool {
		return earlier.Get("source").Str() == later.Get("source").Str() &&
			earlier.Get("compression").Str() == later.Get("compression").Str()
	}
	return t
}

func never(_, _ *document.Node) bool { return false }

func settings() *s.Type {
	proxy := s.Text().With(checkProxy)
	seconds := s.Int().With(checkNatural)
	return s.Object(
		s.Opt("version", &s.Type{}),
		s.Opt("config", s.Object(
			s.Opt("merge", s.List(resource(1))),
			s.Opt("replace", resource(1)),
		)),
		s.Opt("timeouts", s.Object(s.Opt("httpResponseHeaders", seconds), s.Opt("httpTotal", seconds))),
		s.Opt("security", s.Object(s.Opt("tls", s.Object(
			s.Opt("certificateAuthorities", s.Keyed("source", resource(1))),
		)))),
		s.Opt("proxy", s.Object(
			s.Opt("httpProxy", proxy),
			s.Opt("httpsProxy", proxy),
			s.Opt("noProxy", s.Set(s.Text())),
		)).From(1),
	)
}

func storage() *s.Type {
	owner := s.Object(s.Opt("name", s.Text().With(checkAccountName)), s.Opt("id", s.Int().With(checkNatural))).With(checkOwner)
	owner.Inherits = never
	nodes := func(rule func(*s.Checker, *document.Node) bool, fields ...s.Field) *s.Type {
		common := []s.Field{s.Req("path", s.Text()), s.Opt("overwrite", s.Bool()), s.Opt("user", owner), s.Opt("group", owner)}
		return s.Keyed("path", s.Object(append(common, fields...)...).With(rule))
	}
	mode := s.Opt("mode", s.Int().With(checkMode))
	return s.Object(
		s.Opt("files", nodes(checkFile, mode, s.Opt("contents", resource(0)), s.Opt("append", s.List(resource(0))))).AsRival(),
		s.Opt("directories", nodes(checkPath, mode)).AsRival(),
		s.Opt("links", nodes(checkLink, s.Req("target", s.Text()), s.Opt("hard", s.Bool()))).AsRival(),
		s.Opt("disks", s.Keyed("device", disk())),
		s.Opt("raid", s.Keyed("name", s.Object(
			s.Req("name", s.Text()), s.Opt("level", s.Text()), s.Opt("devices", s.Set(s.Text())),
			s.Opt("spares", s.Int()), s.Opt("options", s.List(s.Text())),
		))),
		s.Opt("filesystems", s.Keyed("device", s.Object(
			s.Req("device", s.Text()), s.Opt("format", s.Text()), s.Opt("path", s.Text()),
			s.Opt("label", s.Text()), s.Opt("uuid", s.Text()), s.Opt("wipeFilesystem", s.Bool()),
			s.Opt("options", s.List(s.Text())), s.Opt("mountOptions", s.List(s.Text())).From(1),
		))),
		s.Opt("luks", s.Keyed("name", luks())).From(2),
	)
}

func disk() *s.Type {
	partitions := s.List(s.Object(
		s.Opt("label", s.Text()), s.Opt("number", s.Int()), s.Opt("sizeMiB", s.Int()), s.Opt("startMiB", s.Int()),
		s.Opt("typeGuid", s.Text()), s.Opt("guid", s.Text()), s.Opt("wipePartitionEntry", s.Bool()),
		s.Opt("shouldExist", s.Bool()), s.Opt("resize", s.Bool()).From(2),
	))
	partitions.Key = func(n *document.Node) string {
		if number, _ := n.Get("number").Int(); number != 0 {
			return "\x00" + strconv.Itoa(number)
		}
		return n.Get("label").Str()
	}
	return s.Object(s.Req("device", s.Text()), s.Opt("wipeTable", s.Bool()), s.Opt("partitions", partitions))
}

func luks() *s.Type {
	return s.Object(
		s.Req("name", s.Text()), s.Opt("device", s.Text()), s.Opt("label", s.Text()), s.Opt("uuid", s.Text()),
		s.Opt("keyFile", resource(0)), s.Opt("wipeVolume", s.Bool()), s.Opt("options", s.List(s.Text())),
		s.Opt("discard", s.Bool()).From(4), s.Opt("openOptions", s.Set(s.Text())).From(4),
		s.Opt("cex", s.Object(s.Opt("enabled", s.Bool()))).From(5),
		s.Opt("clevis", s.Object(
			s.Opt("tpm2", s.Bool()), s.Opt("threshold", s.Int()),
			s.Opt("tang", s.Keyed("url", s.Object(
				s.Opt("url", s.Text()), s.Opt("thumbprint", s.Text()), s.Opt("advertisement", s.Text()).From(4),
			))),
			s.Opt("custom", s.Object(s.Opt("pin", s.Text()), s.Opt("config", s.Text()), s.Opt("needsNetwork", s.Bool()))),
		)),
	)
}

func systemdUnit() *s.Type {
	return s.Object(
		s.Req("name", s.Text().With(checkUnitName)),
		s.Opt("enabled", s.Bool()),
		s.Opt("mask", s.Bool()),
		s.Opt("contents", s.Text()),
		s.Opt("dropins", s.Keyed("name", s.Object(
			s.Req("name", s.Text().With(checkDropinName)),
			s.Opt("contents", s.Text()),
		).With(checkUnitText))),
	).With(checkUnitText)
}

func passwd() *s.Type {
	name, id, field := s.Text().With(checkAccountName), s.Int().With(checkNatural), s.Text().With(checkAccountField)
	return s.Object(
		s.Opt("users", s.Keyed("name", s.Object(
			s.Req("name", name), s.Opt("uid", id), s.Opt("passwordHash", field),
			s.Opt("sshAuthorizedKeys", s.Set(s.Text().With(checkSSHKey))),
			s.Opt("gecos", field), s.Opt("homeDir", s.Text().With(checkHome)), s.Opt("shell", field),
			s.Opt("primaryGroup", name), s.Opt("groups", s.Set(name)),
			s.Opt("noCreateHome", s.Bool()), s.Opt("noUserGroup", s.Bool()), s.Opt("noLogInit", s.Bool()),
			s.Opt("system", s.Bool()), s.Opt("shouldExist", s.Bool()).From(2),
		))),
		s.Opt("groups", s.Keyed("name", s.Object(
			s.Req("name", name), s.Opt("gid", id), s.Opt("passwordHash", field),
			s.Opt("system", s.Bool()), s.Opt("shouldExist", s.Bool()).From(2),
		))),
	)
}
