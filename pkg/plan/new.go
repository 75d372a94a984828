package plan

import "errors"

// New plans the update from in.From to in.To.
func New(Input) (*Plan, error) { return nil, errors.ErrUnsupported }
