package executor

import "context"

// Follow records that a daemon follows source, so that a local change needs a
// hold. An empty source says that none does.
func (e *Engine) Follow(ctx context.Context, source string) error {
	if s, err := e.store.Load(); err != nil || s.Following == source {
		return err
	}
	_, err := e.session(ctx, Options{}, func(r *runner) (Outcome, error) {
		r.state.Following, r.state.Held = source, r.state.Held && source != ""
		return Outcome{}, r.save()
	})
	return err
}

// Unhold lets the daemon go on after a local change.
func (e *Engine) Unhold(ctx context.Context) error {
	if s, err := e.store.Load(); err != nil || !s.Held {
		return err
	}
	_, err := e.session(ctx, Options{}, func(r *runner) (Outcome, error) {
		r.state.Held = false
		return Outcome{}, r.save()
	})
	return err
}

// Cancel drops an open update that has written nothing, for a caller whose
// target has gone away. It leaves any other as it is.
func (e *Engine) Cancel(ctx context.Context) error {
	if s, err := e.store.Load(); err != nil || s.Open == nil || s.Open.Written {
		return err
	}
	_, err := e.session(ctx, Options{}, func(r *runner) (Outcome, error) {
		if r.txn == nil || r.txn.Written {
			return Outcome{}, nil
		}
		return r.drop(Superseded)
	})
	return err
}

// Release stops managing the host, and leaves its files as they are. To restore
// the originals, apply EmptyTarget first. It gives the state's new place.
func (e *Engine) Release(ctx context.Context) (retired string, err error) {
	_, err = e.session(ctx, Options{}, func(r *runner) (Outcome, error) {
		if r.txn != nil && r.txn.Written && !r.txn.Halted {
			return Outcome{}, unfinished(r.txn)
		}
		r.state.Failure, r.state.OwedRestarts = nil, nil
		if err := r.close(); err != nil {
			return Outcome{}, err
		}
		if err := r.payDebts(); err != nil {
			return Outcome{}, err
		}
		if owing(r.state) {
			r.say(Warning, "the node may still be drained or hold its lock, which only its agent could undo")
		}
		if err := r.disarm(); err != nil {
			return Outcome{}, err
		}
		e.removeGuardBinary()
		retired, err = e.store.Retire()
		return Outcome{}, err
	})
	return retired, err
}
