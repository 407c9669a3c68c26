package reported

import (
	"time"

	"github.com/ratepace/ratepace/pacer/internal/gate"
)

// A refill is a model of how a limit's spent quota comes back.
type refill interface {
	// observe takes in a reply of the current window, which w already reflects. It may bring w's reset forward.
	observe(o observation, w *window)

	// outlook says when quota is available, and when to probe for it.
	outlook(w *window) outlook
}

// An outlook is all that a Meter needs from its model. The zero outlook says that
// nothing returns before the reset, and that the first probe goes then.
type outlook struct {
	period time.Duration // of the window, for a limit that states none

	// Until the given time, so many units a second can be counted on to return.
	rate  float64
	until gate.Time

	slides         bool // spending still counts in the next window, so a reset alone brings nothing
	resetMeansFull bool // the reset is when the quota is whole, and moves with the count

	// The rest is for replies that give no reset.
	waitFirmness gate.Firmness // of a wait for a spent count to come back, unless the window is stated
	unmeasured   bool          // nothing has shown how long the window is
	tail         float64       // requests to spread at least, so that the count is seen to return
	longestGap   time.Duration // between those; zero for the usual bound
}

// gradual reports whether quota comes back a little at a time.
func (o *outlook) gradual() bool { return o.resetMeansFull || o.slides }
