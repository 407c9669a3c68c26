package pacer

import (
	"cmp"
	"time"

	"github.com/ratepace/ratepace/pacer/internal/gate"
)

// A waiter is the state of a ticket in a queue.
type waiter struct {
	lane *lane
	seat seat

	// Since and until when holds that do not bind have kept it back, or zero.
	heldSince, heldUntil gate.Time

	// Its dealings with the ledger.
	slot     gate.Time // the earliest that the bookings so far allow
	bookings int       // one for each of the members that it needs
	probe    bool      // other processes await its reply

	wake      chan struct{}
	announced hold // the last that was worth telling its caller of
	news      bool // its caller has yet to be told
}

func (w *waiter) signal() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// noteHold keeps track of how long holds that do not bind have lasted.
func (w *waiter) noteHold(h hold, now gate.Time) {
	switch {
	case h.Until <= now:
	case h.binds:
		w.heldSince, w.heldUntil = 0, 0
	default:
		w.heldSince, w.heldUntil = cmp.Or(w.heldSince, now), h.Until
	}
}

// told reports whether h is much as announced before.
func (w *waiter) told(h hold) bool {
	a := &w.announced
	return h.Reason == a.Reason && h.gate == a.gate &&
		(h.Reason == ReasonProbe || h.Reason == ReasonQueue || h.Until.Sub(a.Until).Abs() <= time.Second)
}

// tell has the waiter announce its wait.
func (w *waiter) tell(h hold) {
	w.announced, w.news = h, true
	w.signal()
}

// describe puts a hold on t into words. The zero hold is the queue's.
func (t *Ticket) describe(h hold) Wait {
	w := Wait{Scope: t.scope.label, Reason: cmp.Or(h.Reason, ReasonQueue)}
	if w.Reason == ReasonQueue {
		return w
	}
	w.Until = t.pacer.clock.Wall(h.Until)
	if h.limit != nil {
		w.Limit, w.Covers = h.limit.Label(), h.limit.Covers()
	}
	for _, rule := range t.rules {
		if rule.Gate == h.gate {
			w.Limit = rule.Rule.Name
		}
	}
	return w
}

// lastWait is what t has been waiting for, now that nothing holds it.
func (t *Ticket) lastWait() Wait {
	if t.waiter == nil {
		return Wait{Scope: t.scope.label, Reason: ReasonFault}
	}
	w := t.describe(t.waiter.announced)
	w.Until = time.Time{}
	return w
}
