package member

import "time"

// Soak has a node watch its own health, since other nodes wait for it to run Config for a time.
// The node reads only whether there is one. The other fields are the pool's own record.
type Soak struct {
	Config string `json:"config"`
	// Interrupted is set while the node is down or unhealthy, and Resumed is when that last ended.
	Interrupted bool      `json:"interrupted,omitempty"`
	Resumed     time.Time `json:"resumed,omitzero"`
	// Problems is the last count of [Health] that the pool has seen.
	Problems int `json:"problems,omitempty"`
}

// Health is what a node has seen during a soak. It is zero if all has gone well.
type Health struct {
	// Problems counts the times that something went wrong, so that the pool misses no short one.
	Problems int `json:"problems,omitempty"`
	// Last describes the latest of them, and Ongoing says that it is not over.
	Last    string `json:"last,omitempty"`
	Ongoing bool   `json:"ongoing,omitempty"`
}
