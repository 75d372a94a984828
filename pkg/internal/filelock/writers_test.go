package filelock

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestAFileIsReadOnlyOnceItsWriterHasClosedIt(t *testing.T) {
	name := filepath.Join(t.TempDir(), "file")
	writer, err := os.Create(name)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := ReadWhole(name); !errors.Is(err, ErrBeingWritten) {
		t.Errorf("with a writer: got %v", err)
	}
	_, err = writer.WriteString("whole")
	if err := errors.Join(err, writer.Close()); err != nil {
		t.Fatal(err)
	}
	if data, err := ReadWhole(name); string(data) != "whole" || err != nil {
		t.Errorf("with no writer: got %q, %v", data, err)
	}
}
