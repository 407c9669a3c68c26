package fleet

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/ratepace/ratepace/pacer/internal/gate"
	"github.com/ratepace/ratepace/pacer/internal/learned"
	"github.com/ratepace/ratepace/pacer/internal/reach"
	"github.com/ratepace/ratepace/pacer/internal/reported"
)

// This file is the stored form of what processes tell one another. Other releases
// read and write it, so its names and numbers, and those of the types in it, must stay as they are.

// A note passes on what a process knows of a reported limit besides its count.
type note struct {
	reported.State
	Counted   bool          `json:"Counted"`
	RoundTrip time.Duration `json:"RoundTrip"` // the slowest of late
	Reach     *storedReach  `json:"Reach,omitempty"`

	// How many successes in a row have left the limit out, and whether it binds their calls all the same.
	Silent      int  `json:"Silent,omitempty"`
	Unannounced bool `json:"Unannounced,omitempty"`
}

// storedReach is which calls a limit covers. It has only hashes of their paths.
type storedReach struct {
	reach.Coverage
	Within  reach.Pattern `json:"Within"`
	Model   string        `json:"Model,omitempty"`
	Counter uint64        `json:"Counter,omitempty"`
}

func reachOf(l *reach.Limit) *storedReach {
	return &storedReach{reach.Coverage{In: slices.Clone(l.In), Out: slices.Clone(l.Out)}, l.Within, l.Model, l.Counter}
}

// noteOf writes a reported limit down at the given time, when the fleet had taken so much.
func noteOf(l *reach.Limit, at gate.Time, taken float64, roundTrip *gate.Latency) note {
	n := note{RoundTrip: roundTrip.Slowest(), Reach: reachOf(l), Silent: l.Reported.Silent, Unannounced: l.Reported.Unannounced()}
	n.Limit, n.Quota = l.Reported.Stated, l.Reported.Stated.Quota
	if m := l.Reported.Meter(); m != nil {
		n.State, n.Counted = m.State(at, taken), true
	} else if s, ok := l.Gate().(gate.Describer).Standing(at); ok {
		n.Limit.Window = s.Window
	}
	return n
}

// A lessonNote passes on a limit that is known only from refusals.
type lessonNote struct {
	Reach *storedReach  `json:"Reach"`
	Pause time.Duration `json:"Pause"`
	Rate  float64       `json:"Rate,omitempty"`
	Cap   int           `json:"Cap,omitempty"`
}

func (n lessonNote) lesson() learned.Lesson { return learned.Lesson{Rate: n.Rate, Cap: n.Cap} }

func (n lessonNote) equal(o lessonNote) bool {
	return n.Pause == o.Pause && n.lesson() == o.lesson() && slices.Equal(n.Reach.In, o.Reach.In) && slices.Equal(n.Reach.Out, o.Reach.Out)
}

func encode[T note | []note | []lessonNote | logNote](v T) []byte {
	data, _ := json.Marshal(v) // every number is finite
	return data
}
