package pacer

import (
	"cmp"
	"time"
)

// An interval contains the instant of a reset.
type interval struct{ early, late time.Time }

// resetInterval places the reset that l reports. The server measured it
// somewhere between sent and received, and may have rounded either way. With
// no reset reported, it lies within one period.
func resetInterval(l Limit, sent, received time.Time, period time.Duration) interval {
	if !l.HasReset {
		return interval{sent, received.Add(period)}
	}
	precision := cmp.Or(l.Precision, time.Second)
	longest := l.Reset + precision
	if l.Reset <= l.Window {
		longest = min(longest, l.Window)
	}
	return interval{sent.Add(l.Reset - precision), received.Add(longest)}
}

// A reset tracks when a limit's current window ends.
type reset struct {
	span     interval // where every reply of this window agrees that it ends
	reported bool     // false: the replies carry no reset
	opened   moment   // the first reply of this window

	// resume is when a spent count is worth a probe: the earliest late end
	// reported since the count last rose. Short windows cannot be told apart
	// by interval, but a count that has not risen is still in the same one.
	resume time.Time
	latest time.Time // the latest late end reported in this window

	longest time.Duration // the longest reset seen, a floor for an unstated window
	rolled  bool          // a window has been seen to begin, so longest is about its length

	// For replies with neither reset nor window.
	guess, shortest time.Duration // the presumed window, and a floor for it that a refusal proved
	refilledAfter   time.Time     // the send before the last full refill
}

// A placement says which window a reply belongs to.
type placement int

const (
	sameWindow placement = iota
	nextWindow
	pastWindow
)

func (r *reset) place(end interval, sent tick) placement {
	switch {
	case end.early.After(r.span.late):
		return nextWindow
	case !end.late.Before(r.span.early):
		return sameWindow
	case sent > r.opened.tick:
		// It cannot be older than a reply that arrived before it was sent:
		// the server has brought the reset forward.
		return nextWindow
	}
	return pastWindow
}

func (r *reset) open(end interval, at moment) {
	r.span, r.opened, r.resume, r.latest = end, at, end.late, end.late
}

func (r *reset) narrow(end interval) {
	r.span = interval{later(r.span.early, end.early), earlier(r.span.late, end.late)}
	r.resume = earlier(r.resume, end.late)
	r.latest = later(r.latest, end.late)
}

// bringForward makes the window end by t, as Retry-After outranks a reset.
func (r *reset) bringForward(t time.Time) {
	r.resume, r.latest = earlier(r.resume, t), earlier(r.latest, t)
}

// presumed is the window of a limit that gives no hint of one. Most are a minute.
func (r *reset) presumed() time.Duration { return cmp.Or(r.guess, time.Minute) }

// sawRefill shortens the presumed window on seeing the whole quota come back,
// at some time between the two given.
func (r *reset) sawRefill(after, now time.Time) {
	if !r.refilledAfter.IsZero() {
		r.guess = min(r.presumed(), max(now.Sub(r.refilledAfter), r.shortest, time.Second))
	}
	r.refilledAfter = after
}

// sawRefusal lengthens the presumed window to reach the end of a refusal's pause.
func (r *reset) sawRefusal(until time.Time) {
	if !r.refilledAfter.IsZero() {
		r.shortest = until.Sub(r.refilledAfter)
		r.guess = max(r.presumed(), r.shortest)
	}
}
