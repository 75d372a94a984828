package store

import (
	"encoding/json"

	"github.com/mcagent/mcagent/pkg/config"
)

// Encode marshals plain data. A failure is a bug, and must never be stored as an empty record.
func Encode(v any) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return data
}

// DigestOf names plain data as the store would.
func DigestOf(v any) string { return config.ContentOf(Encode(v)).Digest }
