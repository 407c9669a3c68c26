package pacer

import "time"

// never is the end of a hold that only a reply can lift.
var never = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)

// A hold keeps a request back until a time. The zero hold keeps nothing back.
type hold struct {
	until  time.Time
	reason Reason
	meter  *meter // the limit behind it, if any
}

func (h hold) active(now time.Time) bool { return h.until.After(now) }

func (h *hold) extend(o hold) {
	if o.until.After(h.until) {
		*h = o
	}
}

// A verdict gathers what keeps one request back, by how firm it is.
type verdict struct {
	firm     hold // binding, and no reply is expected to shorten it
	pending  hold // binding, but a reply may lift it at any moment
	courtesy hold // spacing within a count, which gives way to any deadline that the count covers
	guide    hold // a pace that stands in for a count, and gives way only to the first waiter
}

func (v verdict) binding() hold {
	h := v.firm
	h.extend(v.pending)
	return h
}

// cause returns the hold to tell a person about.
func (v verdict) cause(now time.Time) hold {
	switch {
	case v.firm.active(now):
		return v.firm
	case v.pending.active(now):
		return v.pending
	}
	return v.spacing()
}

func (v verdict) spacing() hold {
	h := v.courtesy
	h.extend(v.guide)
	return h
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

// longestWait bounds every computed duration, far short of an overflow.
const longestWait = 400 * 24 * time.Hour

// seconds converts to a Duration, rounding up so that a wait computed from a
// rate is never a nanosecond short.
func seconds(s float64) time.Duration {
	if !(s > 0) {
		return 0
	}
	return time.Duration(min(s, longestWait.Seconds())*float64(time.Second)) + 1
}
