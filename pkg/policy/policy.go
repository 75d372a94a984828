package policy

// Policy is a set of rules from changes to actions.
type Policy struct{}
