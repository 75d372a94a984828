package plan

import (
	"slices"

	"github.com/mcagent/mcagent/pkg/plan/internal/model"
	"github.com/mcagent/mcagent/pkg/plan/internal/packaging"
	"github.com/mcagent/mcagent/pkg/policy"
)

type (
	// PackageFacts is the part of Facts that a package manager gives.
	PackageFacts = model.PackageFacts
	// Package is one version of one package.
	Package = model.Package
	// InstalledPackage is a package that a host has.
	InstalledPackage = model.InstalledPackage
	// PackageRequest is what a plan needs the package manager to work out.
	PackageRequest = model.PackageRequest
	// PackageResolution is the answer to a PackageRequest.
	PackageResolution = model.PackageResolution
	// PackageUnits are the units that the change of one package bears on.
	PackageUnits = model.PackageUnits
	// PackageClaim is a ledger's record of one package.
	PackageClaim = model.PackageClaim
	// PackageOp is the part of Work that installs or removes one version of a package.
	PackageOp = model.PackageOp
)

// RequestPackages gives what the host's package manager must work out before [New] is
// called, for in.Facts.Packages.Resolution. It is empty if no package is to come or go.
func RequestPackages(in Input) PackageRequest { return packaging.Request(in) }

// assumePackageServices raises the disruption of a plan for an imagined host, whose packages' services are unknown.
func (p *Plan) assumePackageServices(in Input) {
	if in.Facts.Imagined && slices.ContainsFunc(p.Changes, func(c policy.Change) bool { return c.Kind == policy.KindPackage && !c.Inert() }) {
		p.Disruption, p.Rollback.Disruption = max(p.Disruption, policy.DisruptionRestart), max(p.Rollback.Disruption, policy.DisruptionRestart)
	}
}
