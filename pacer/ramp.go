package pacer

import "time"

const (
	// wide is the width at which a ramp lifts its limit.
	wide = 64

	// longestOpening is the most that a ramp may cost before any refusal.
	longestOpening = 100 * time.Millisecond
)

// A ramp lets requests go gradually while it is unknown what they will meet.
type ramp struct {
	limit    int       // 0: no limit
	since    tick      // only requests sent after this widen it
	until    time.Time // if not zero, the limit is a courtesy that ends then
	inFlight int
	lastSend time.Time
}

func (r *ramp) judge(v *verdict) {
	switch {
	case r.limit == 0 || r.inFlight < r.limit:
	case r.until.IsZero():
		v.pending.extend(hold{r.lastSend.Add(probeGap), ReasonProbe, nil})
	default:
		v.courtesy.extend(hold{r.until, ReasonProbe, nil})
	}
}

func (r *ramp) enter(now time.Time) {
	r.inFlight++
	r.lastSend = now
}

// restart goes back to one request at a time.
func (r *ramp) restart(at tick) { r.limit, r.since, r.until = 1, at, time.Time{} }

// open lets out the queue behind a first reply that showed no limit. Should there
// be one after all, that saves a refusal for each waiter. It takes a few round
// trips, so it is done only where those are too short to notice.
func (r *ramp) open(now moment, rtt time.Duration) {
	if r.limit == 0 && 4*rtt <= longestOpening {
		r.limit, r.since, r.until = 2, now.tick, now.time.Add(longestOpening)
	}
}

// widen lets n more be in flight, and lifts the limit once it is wide.
func (r *ramp) widen(n int) {
	if r.limit == 0 || r.limit+n > wide {
		r.limit = 0
		return
	}
	r.limit += n
}
