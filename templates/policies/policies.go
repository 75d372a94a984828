// Package policies holds the built-in policies. docs/policy.md gives their format.
package policies

import "embed"

// FS has one file, NAME.yaml, for each built-in policy.
//
//go:embed *.yaml
var FS embed.FS
