// Package plan compares two configs on one host, and gives the changes and the
// least disruptive actions that make them take effect.
//
// [New] is a pure function of its [Input]: it sees a host only through [Facts].
// [Imagine] gives the facts of a host that is exactly one config.
package plan
