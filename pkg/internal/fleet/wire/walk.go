package wire

import (
	"errors"
	"fmt"
	"io/fs"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Walk finds the blobs that a root leads to, and which of them a store lacks.
// It goes as deep as the stored indexes allow, and further as more arrive.
type Walk struct {
	store   Store
	seen    sets.Set[ref]
	missing sets.Set[string]
	// queue holds the missing blobs that Next has not yet given out.
	queue []string
}

// NewWalk walks the tree below root.
func NewWalk(store Store, root string) (*Walk, error) {
	w := &Walk{store: store, seen: sets.New[ref](), missing: sets.New[string]()}
	return w, w.visit(ref{root, true})
}

func (w *Walk) visit(first ref) error {
	for todo := []ref{first}; len(todo) > 0; todo = todo[1:] {
		r := todo[0]
		if w.seen.Has(r) {
			continue
		}
		w.seen.Insert(r)
		if !w.store.Has(r.digest) {
			w.miss(r.digest)
			continue
		}
		if !r.isIndex {
			continue
		}
		switch x, err := loadIndex(w.store, r.digest); {
		case errors.Is(err, fs.ErrNotExist): // found damaged just now
			w.miss(r.digest)
		case err != nil:
			return err
		default:
			todo = append(todo, x.refs()...)
		}
	}
	return nil
}

func (w *Walk) miss(digest string) {
	if !w.Lacks(digest) {
		w.missing.Insert(digest)
		w.queue = append(w.queue, digest)
	}
}

// Next returns a missing blob that it has not returned before, if one is known.
func (w *Walk) Next() (digest string, ok bool) {
	for len(w.queue) > 0 {
		if digest, w.queue = w.queue[0], w.queue[1:]; w.Lacks(digest) {
			return digest, true
		}
	}
	return "", false
}

// Stored tells the walk that the store now has a blob.
func (w *Walk) Stored(digest string) error {
	if !w.Lacks(digest) {
		return nil
	}
	delete(w.missing, digest)
	r := ref{digest, true}
	if !w.seen.Has(r) {
		return nil
	}
	delete(w.seen, r)
	return w.visit(r)
}

// Lacks reports whether the tree needs a blob that is not stored.
func (w *Walk) Lacks(digest string) bool { return w.missing.Has(digest) }

// Missing counts the blobs known to be missing. At zero the tree is whole.
func (w *Walk) Missing() int { return len(w.missing) }

// Reaches reports whether the tree, as far as it is known, names a blob.
func (w *Walk) Reaches(digest string) bool {
	return w.seen.HasAny(ref{digest, false}, ref{digest, true})
}

// AddTo adds each blob that the tree reaches to a set.
func (w *Walk) AddTo(digests sets.Set[string]) {
	for r := range w.seen {
		digests.Insert(r.digest)
	}
}

// eachIndex calls f on the index digest and on those below it, in order.
func eachIndex(store Store, digest string, depth int, f func(*index) error) error {
	if depth > maxDepth {
		return fmt.Errorf("cannot read index %.12s: it is more than %d levels deep", digest, maxDepth)
	}
	x, err := loadIndex(store, digest)
	if err != nil {
		return err
	}
	// With no second root, each index leads to an entry or a chunk. Those are
	// bounded, so a tree that repeats its branches cannot keep us busy.
	if depth > 0 && x.Settings != nil {
		return fmt.Errorf("cannot read index %.12s: it is a second root", digest)
	}
	if err := f(x); err != nil {
		return err
	}
	for _, below := range x.Indexes {
		if err := eachIndex(store, below, depth+1, f); err != nil {
			return err
		}
	}
	return nil
}
