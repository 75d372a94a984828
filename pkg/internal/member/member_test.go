package member

import (
	"testing"

	"github.com/mcagent/mcagent/test/rig"
)

func TestAMessageThatSaysNothingHasNoBytesAndNoDigest(t *testing.T) {
	empty := Instructions{Settings: Settings{HealthGate: HealthGate{PodsReady: nil}}}
	rig.Equal(t, "the instructions", string(Encode(empty)), "")
	rig.Equal(t, "the digest", empty.Digest(), "")
	rig.Equal(t, "the feedback", string(Encode(Feedback{})), "")
}

func TestInstructionsSurviveTheirEncodingAndLaterFields(t *testing.T) {
	given := Instructions{Settings: Settings{Drain: Drain{Force: new(false)}}}
	read, err := Decode[Instructions]([]byte(`{"drain": {"force": false}, "later": 1}`))
	rig.Must(t, err)
	rig.Equal(t, "they are equal", Equal(read, given), true)
	rig.Equal(t, "the digest", read.Digest(), given.Digest())
	rig.Equal(t, "they equal none", Equal(read, Instructions{}), false)
}
