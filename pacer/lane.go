package pacer

import (
	"cmp"
	"slices"
	"time"
)

// A lane is the set of limits that some routes draw on, with their queue. Lanes
// may share limits. The lane without any serves first contact and the routes
// whose replies name none.
type lane struct {
	model  string
	meters []*meter
	routes int // routes bound to it, and not since to another
	users  int // tickets waiting or in flight
	used   tick

	queue       *queue // nil while nobody waits
	joined      int    // tickets that have joined the queue
	pausedUntil time.Time
	throttle    throttle
	contact     ramp // for routes that nothing is known about
	recovery    ramp // after a refusal

	fleet laneAccount
}

func (l *lane) narrow() bool {
	return slices.ContainsFunc(l.meters, func(m *meter) bool { return m.key.narrow })
}

// has reports whether l is made of exactly these meters.
func (l *lane) has(model string, meters []*meter) bool {
	if l.model != model || len(l.meters) != len(meters) {
		return false
	}
	return !slices.ContainsFunc(meters, func(m *meter) bool { return !slices.Contains(l.meters, m) })
}

// blockedUntil is the end of the longest pause or spent budget in l.
func (l *lane) blockedUntil() time.Time {
	until := l.pausedUntil
	for _, m := range l.meters {
		until = later(until, m.pausedUntil)
		if m.counted && m.reset.reported && m.refill.rate == 0 && m.left < 1 {
			until = later(until, m.reset.resume)
		}
	}
	return until
}

// covers reports whether n requests like r fit in what is left.
func (l *lane) covers(r *Request, n int) bool {
	return !slices.ContainsFunc(l.meters, func(m *meter) bool {
		return !m.concurrent() && m.price(r).amount*float64(n) > m.available()
	})
}

// due returns when spacing will have taken all the time that some waiter can
// spare. One so far back that the budget does not reach it has no say.
func (l *lane) due() time.Time {
	head, t := l.queue.first(byTurn), l.queue.first(byDue)
	if t == nil || !l.covers(&t.req, min(max(t.place-head.place, 0)+1, l.waiting())) && t != head {
		return cmp.Or(head.due, never)
	}
	return t.due
}

func (l *lane) waiting() int {
	if l.queue == nil {
		return 0
	}
	return l.queue.len()
}
