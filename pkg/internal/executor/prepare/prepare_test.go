package prepare

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"testing"
)

type revertingBoot struct {
	Boot
	reverted []string
}

func (b *revertingBoot) Revert(_ context.Context, record json.RawMessage) error {
	if b.reverted = append(b.reverted, string(record)); string(record) == "broken" {
		return errors.New("no space")
	}
	return nil
}

// The executor's tests run the Preparer as a part of each update.
func TestBootRecordsAreRevertedLastFirstUntilOneFails(t *testing.T) {
	var boot revertingBoot
	err := RevertBoot(t.Context(), &boot, []json.RawMessage{[]byte("first"), []byte("broken"), []byte("last")})
	if err == nil || !slices.Equal(boot.reverted, []string{"last", "broken"}) {
		t.Errorf("reverted %q, with the error %v", boot.reverted, err)
	}
}
