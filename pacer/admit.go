package pacer

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/ratepace/ratepace/pacer/internal/gate"
	"github.com/ratepace/ratepace/pacer/internal/patience"
	"github.com/ratepace/ratepace/pacer/internal/reach"
)

// This file is the one path by which a request is admitted.

// timerSlack is how late a timer may fire without slowing the pace.
const timerSlack = 5 * time.Millisecond

// A hold is a [gate.Hold] and the gate that it comes from, if any.
type hold struct {
	gate.Hold
	gate    gate.Gate
	limit   *reach.Limit // whose gate that is, if any
	binds   bool         // no deadline overrides it
	guessed bool         // it may not cover the request at all
}

// A verdict is the longest hold of each firmness that any gate has against a request.
type verdict [gate.Firmnesses]hold

func (v *verdict) add(f gate.Firmness, h gate.Hold, from *reach.Step) {
	if h.Until > v[f].Until {
		v[f] = hold{h, from.Gate, from.Limit, f <= gate.Pending, from.Guessed}
	}
}

// judge asks every gate on t's way, but for those that it has already paid.
func (s *scope) judge(t *Ticket, now gate.Time) (v verdict) {
	s.updateDemand(t, now)
	lastCall, _ := t.terms.LastCall()
	for i := range t.steps {
		step := &t.steps[i]
		var said gate.Verdict
		if !step.Taken {
			said = step.Gate.Check(&t.demand, now)
			s.pacer.dispatcher.addClaim(&said, t, step.Gate, now)
		}
		said = s.reach.Verdict(step, said, t.terms.Asked, lastCall, now)
		for f, h := range said {
			if h.Until > now {
				v.add(gate.Firmness(f), h, step)
			}
		}
	}
	if p := t.history.pause; p != nil && p.Until > now { // its own Retry-After is never tested
		v.add(gate.Firm, gate.Hold{Until: p.Until, Reason: ReasonPaused}, &reach.Step{Gate: p})
	}
	return v
}

// updateDemand brings up to date what gates are told of t's circumstances.
func (s *scope) updateDemand(t *Ticket, now gate.Time) {
	d := &t.demand
	t.terms.Reply = s.callers.replyTime(t.shape)
	d.Coming, d.Patience = float64(max(t.req.Backlog, 1)), t.terms.Longest(now)
	if t.waiter != nil {
		d.Coming = max(d.Coming, float64(t.waiter.lane.queue.WaitingAt(t.req.Priority)))
	}
	d.Outnumbered = false
	if t.terms.HasDeadline() && !d.Complete && s.callers.misses.lately(now) {
		d.Coming, d.Outnumbered = math.Inf(1), d.Coming > 1
	}
}

// admit sends t, fails it, or returns what keeps it waiting and when to look again.
func (s *scope) admit(t *Ticket, now gate.Time) (h hold, next gate.Time) {
	s.unbookIfStale(t, now)
	v := s.judge(t, now)
	if s.failIfTooLong(t, &v, now) {
		return h, now
	}
	sharing := s.member.Sharing(now)
	if sharing {
		t.addPolling(&v, now)
	}
	h = t.heldBy(&v, now)
	if w := t.waiter; w != nil {
		if h.Until <= now && !t.booked() && !w.lane.reaches(t) {
			h = hold{Hold: gate.Hold{Until: gate.Never, Reason: ReasonQueue}, binds: true}
		}
		w.noteHold(h, now)
	}
	if last, b := t.terms.LastCall(); h.Until > now && last <= now {
		s.drop(t, newWaitError(t.describe(h), b), now)
		return h, now
	}
	if t.terms.Missed(now) {
		s.drop(t, newWaitError(t.lastWait(), patience.Deadline), now)
		return h, now
	}
	next = h.Until
	if sharing || t.booked() {
		h, next = s.consult(t, h, now)
	}
	if t.state == queued && next <= now {
		s.grant(t, now)
	}
	return h, next
}

// failIfTooLong fails t if v is known to hold it for longer than it can wait.
func (s *scope) failIfTooLong(t *Ticket, v *verdict, now gate.Time) (failed bool) {
	firm := &v[gate.Firm]
	if firm.Until <= now {
		return false
	}
	s.refresh(t, firm.Until, now)
	b := t.outlasted(firm.Until, now)
	if b != patience.Unbounded {
		s.drop(t, newWaitError(t.describe(*firm), b), now)
	}
	return b != patience.Unbounded
}

// outlasted returns what a wait until then would outlast, if that is a reason to fail t now.
func (t *Ticket) outlasted(until, now gate.Time) patience.Bound {
	b := t.terms.Outlasted(until, now)
	if b == patience.Deadline && until.Sub(now) <= t.terms.MaxWait {
		if last, _ := t.terms.LastCall(); !t.scope.callers.misses.failsAtOnce(t.history.turn, last, t.pacer.clock.At(now)) {
			return patience.Unbounded
		}
	}
	return b
}

// heldBy returns the hold in v that t must sit out. One that does not bind is cut
// short to suit the deadlines that have a say.
func (t *Ticket) heldBy(v *verdict, now gate.Time) hold {
	for _, f := range [...]gate.Firmness{gate.Firm, gate.Pending} {
		if v[f].Until > now {
			return v[f]
		}
	}
	guess, spacing := v[gate.Guess], v[gate.Spacing]
	if max(guess.Until, spacing.Until) <= now {
		return hold{}
	}
	since, othersDue := now, gate.Never
	if w := t.waiter; w != nil {
		since, othersDue = cmp.Or(w.heldSince, now), w.lane.due()
	}
	guessEnds, spacingEnds := t.terms.GivesWay(since, othersDue)
	guess.Until, spacing.Until = min(guess.Until, guessEnds), min(spacing.Until, spacingEnds)
	if guess.Until > spacing.Until {
		return guess
	}
	return spacing
}

// grant charges t to every gate on its way, and lets it go.
func (s *scope) grant(t *Ticket, now gate.Time) {
	if w := t.waiter; w != nil {
		// A request that its timer woke a little late counts as sent on time, or lateness would add up.
		if late := now.Sub(w.heldUntil); late > 0 && late < timerSlack {
			now = w.heldUntil
		}
		if w.bookings > 1 {
			t.uncharge(now) // its scope's booking came before its origin's, and may be old by now
		}
		s.dequeue(t, true)
		t.steps = slices.Clone(t.steps)
		w.signal()
	}
	if !t.shape.answered && !t.shape.probe.Active() {
		t.shape.probe.Start(s.pacer.clock.At(now).Tick, contactStep, gate.ProbeGap)
		t.steps = append(t.steps, reach.Step{Gate: &t.shape.probe})
	}
	t.state, t.sentAt, t.headTook = inFlight, s.pacer.clock.At(now), -1
	for i := range t.steps {
		t.steps[i].Take(&t.demand, t.sentAt)
	}
	s.reach.Send(t.steps, now)
	t.index, s.sent = len(s.sent), append(s.sent, t)
}

// drop ends a ticket that will not be sent.
func (s *scope) drop(t *Ticket, err error, now gate.Time) {
	t.err = err
	if w := t.waiter; w != nil {
		s.unbook(t, now)
		s.dequeue(t, false)
		w.signal()
	}
	t.finish(now)
	s.leave(now)
}
