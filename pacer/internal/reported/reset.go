package reported

import (
	"time"

	"github.com/ratepace/ratepace/pacer/internal/gate"
)

// An interval contains the instant of a reset.
type interval struct{ early, late gate.Time }

// resetInterval places the reset that l reports. The server measured it
// somewhere between sent and received, and may have rounded either way. With
// no reset reported, it lies within the given horizon.
func resetInterval(l *gate.Limit, sent, received gate.Time, horizon time.Duration) interval {
	if !l.HasReset {
		return interval{sent, received.Add(horizon)}
	}
	longest := l.Reset + precision(l)
	if l.Window > 0 && l.Reset <= l.Window {
		longest = min(longest, l.Window)
	}
	return interval{sent.Add(l.Reset - precision(l)), received.Add(longest)}
}

// A reset tracks when a limit's current window ends.
type reset struct {
	span   interval  // where every reply of this window agrees that it ends
	opened gate.Tick // the first reply of this window

	// resume is when a spent count is worth a probe: the earliest late end
	// reported since the count last rose. Short windows cannot be told apart
	// by interval, but a count that has not risen is still in the same one.
	resume   gate.Time
	lastRise gate.Tick // when the count last rose
	latest   gate.Time // the latest late end reported in this window

	firstEarly, lastEarly gate.Time // the early end in this window's first reply, and in its last

	broughtForward [2]gate.Time // the last two times that a later reply put the reset earlier

	longest time.Duration // the longest reset seen, a floor for an unstated window
	rolled  bool          // a window has been seen to begin, so longest is about its length
}

// A placement says which window a reply belongs to.
type placement int

const (
	sameWindow placement = iota
	nextWindow
	pastWindow
)

func (r *reset) place(end interval, sent gate.Tick) placement {
	switch {
	case end.early > r.span.late:
		return nextWindow
	case end.late >= r.span.early:
		return sameWindow
	case sent > r.opened:
		// It cannot be older than a reply that arrived before it was sent:
		// the server has brought the reset forward.
		return nextWindow
	}
	return pastWindow
}

// period is the length of a window, going by its resets.
func (r *reset) period() time.Duration { return max(r.longest, time.Second) }

// jumps reports whether the reset has come forward since then, and whether it has more than once.
func (r *reset) jumps(since gate.Time) (once, often bool) {
	return r.broughtForward[1] > since, r.broughtForward[0] > since
}

func (r *reset) open(end interval, at gate.Moment) {
	if end.late < r.span.early {
		r.broughtForward = [2]gate.Time{r.broughtForward[1], at.Time}
	}
	r.span, r.opened, r.firstEarly = end, at.Tick, end.early
	r.resume, r.latest = end.late, end.late
}

// narrow takes in the reset of a reply that fits this window. One that was
// asked for before the last refill showed may yet be from the window before.
func (r *reset) narrow(end interval, sent gate.Tick) {
	r.span.early, r.latest = max(r.span.early, end.early), max(r.latest, end.late)
	if sent > max(r.opened, r.lastRise) {
		r.span.late, r.resume = min(r.span.late, end.late), min(r.resume, end.late)
	}
}

// countRose notes that the count rose, so that the replies so far may be from
// more than one window.
func (r *reset) countRose(at gate.Tick) { r.resume, r.lastRise = r.latest, at }

// bringForward makes the window end by t, as Retry-After outranks a reset.
func (r *reset) bringForward(t gate.Time) { r.resume, r.latest = min(r.resume, t), min(r.latest, t) }
