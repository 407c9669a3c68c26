package pacer

import (
	"context"
	"slices"
	"time"

	"github.com/ratepace/ratepace/pacer/internal/declared"
	"github.com/ratepace/ratepace/pacer/internal/gate"
	"github.com/ratepace/ratepace/pacer/internal/patience"
	"github.com/ratepace/ratepace/pacer/internal/reach"
)

// A Ticket is permission to send one request. Call [Ticket.Done] when the reply
// arrives, and [Ticket.Release] if none does or if Done asks for it.
type Ticket struct {
	pacer   *Pacer
	scope   *scope
	req     Request
	demand  gate.Demand
	terms   patience.Terms
	history history
	err     error   // why it will not be sent
	waiter  *waiter // nil unless it has had to queue
	state   ticketState

	// The attempt ended in a fault; that spent quota which is scarce.
	faulted, costly bool

	way
	flight
}

type ticketState uint8

const (
	queued ticketState = iota
	inFlight
	holding  // answered, and still holding a place among the requests in flight
	answered // and of interest only for what the end of its reply can teach
	settled
)

// A history is what a request carries from one attempt to the next.
type history struct {
	turn      gate.Tick   // its place in the queue
	pause     *gate.Pause // that its last refusal asked for, or nil
	refusedAt gate.Tick

	faults    int
	faultedAt [2]gate.Tick // the last but one, and the last
}

// A way is a ticket's kind of call, and the gates that it passes.
type way struct {
	kind  reach.Kind
	shape *shape
	rules []*declared.Count
	steps reach.Steps // its lane's, while it waits and has not been charged

	// What steps was worked out from.
	version           int32
	probing, answered bool
}

// A flight is the state of a ticket that has been admitted.
type flight struct {
	sentAt      gate.Moment
	headTook    time.Duration // until a successful reply began; negative before then
	index       int           // in scope.sent
	consequence reach.Consequence
}

func (w *way) leaveRules() {
	for _, rule := range w.rules {
		rule.Users--
	}
}

// share is the largest part of any quota that t would take, or 1 if there is no quota.
func (t *Ticket) share() (share float64) {
	counted := false
	for i := range t.steps {
		if q, ok := t.steps[i].Gate.(gate.Quota); ok {
			share, counted = max(share, q.Share(&t.demand)), true
		}
	}
	if !counted {
		return 1
	}
	return share
}

// An Outcome says what became of a request, apart from its [Reading].
type Outcome = gate.Outcome

// The values of [Outcome].
const (
	OutcomeServed     = gate.Served     // the server dealt with it, or refused it
	OutcomeFault      = gate.Fault      // the reply is a fault, and may not come from behind the limiter
	OutcomeFree       = gate.Free       // it cost nothing, as when a cache answered
	OutcomeOverloaded = gate.Overloaded // a fault that says the server has too much to do, such as a 503
	OutcomeUnsent     = gate.Unsent     // it never reached the server, as when a connection is refused
	OutcomeRejected   = gate.Rejected   // turned down for its own sake, such as a 404, perhaps ahead of the limiter
)

// Done settles the ticket with what the reply said. If it reports true, the end
// of the reply matters too, as under a cap on requests in flight: call
// [Ticket.Release] when the reply has been read.
func (t *Ticket) Done(o Outcome, r Reading) (held bool) {
	var news report
	defer news.await(context.Background()) // once the lock has been let go
	p := t.pacer
	p.mu.Lock()
	defer p.mu.Unlock()
	if t.state != inFlight {
		return false
	}
	s, now := t.scope, p.clock.Now()
	t.settle(o, &r, now)
	if s.isNews(t, o, r.Refused, now) {
		news = s.report(t, now)
	}

	t.state = holding
	if !slices.ContainsFunc(t.steps, func(s reach.Step) bool { return s.Charge.Held }) {
		t.leave(now)
		// The end of a reply tells how long replies take, and what the request really cost.
		teaches := t.terms.HasDeadline() || slices.ContainsFunc(t.steps, func(s reach.Step) bool { return s.Charge.Estimated })
		if teaches && o == OutcomeServed && !r.Refused {
			t.state = answered
		} else {
			t.finish(now)
		}
	}
	t.dispatch(now)
	return t.state != settled
}

// settle applies the end of t's attempt to the gates that it passed, and to any
// that its reply shows it to draw on.
func (t *Ticket) settle(o Outcome, r *Reading, now gate.Time) {
	p, s := t.pacer, t.scope
	p.limits = usable(p.limits[:0], r.Limits)
	a := &p.answer
	*a = reach.Answer{
		Reply: gate.Reply{Demand: &t.demand, Sent: t.sentAt, At: p.clock.At(now), Outcome: o, Refused: r.Refused, Random: p.random},
		Call:  t.req.call(), Kind: &t.kind, Steps: t.steps, Limits: p.limits, RetryAfter: bounded(r.RetryAfter), MinBackoff: bounded(r.MinBackoff),
		Final: r.Retry == RetryNo, Global: r.Global, PerModel: r.PerModel, PerRoute: r.PerRoute, Previous: t.history.refusedAt,
		First: !t.shape.answered,
	}
	s.callers.answer(t, &a.Reply)
	s.regrouping.Credit()
	t.consequence = s.reach.Settle(a)
	t.steps = a.Steps
	if !t.shape.answered && (a.Served() || len(a.Limits) > 0 || a.Accepted() && !t.shape.probing()) {
		t.shape.answer(a)
	}
	if a.Lapsed && len(a.Limits) == 0 { // the limit may be there still, so the waiters do not all go at once
		t.shape.probe.Start(a.At.Tick, 1, gate.ProbeGap)
	}

	switch h := &t.history; {
	case a.Refused:
		h.refusedAt, h.pause = a.At.Tick, t.consequence.Pause
	case a.Faulted() || o == gate.Lost:
		t.faulted, h.faults, h.faultedAt = true, h.faults+1, [2]gate.Tick{h.faultedAt[1], a.At.Tick}
		t.costly = slices.ContainsFunc(a.Limits, func(l Limit) bool { return l.HasRemaining && l.Remaining < l.Quota/2 })
	case o == gate.Served:
		t.headTook = now.Sub(t.sentAt.Time)
	}
	*a = reach.Answer{}
}

// leave takes t out of the requests that have been sent.
func (t *Ticket) leave(now gate.Time) {
	s := t.scope
	last := s.sent[len(s.sent)-1]
	s.sent[t.index], last.index = last, t.index
	s.sent = slices.Delete(s.sent, len(s.sent)-1, len(s.sent))
	s.leave(now)
}

// finish settles t, and tells the gates that were waiting for the end of its reply.
func (t *Ticket) finish(now gate.Time) {
	for i := range t.steps {
		if step := &t.steps[i]; step.Charge.Held || step.Charge.Estimated {
			step.Gate.(gate.Finisher).Finish(&step.Charge, nil, now)
		}
	}
	t.leaveRules()
	t.state = settled
}

// dispatch looks at the queues that t's gates were holding.
func (t *Ticket) dispatch(now gate.Time) {
	d := &t.pacer.dispatcher
	t.scope.update(now)
	for i := range t.steps {
		d.wake(t.steps[i].Gate)
	}
	d.run(now)
}

// Used corrects the request's estimates by what its reply says that it used, by
// unit. Call it between a [Ticket.Done] that reported true and [Ticket.Release];
// at any other time it does nothing.
func (t *Ticket) Used(used map[string]float64) {
	var news report
	defer news.await(context.Background()) // once the lock has been let go
	t.pacer.mu.Lock()
	defer t.pacer.mu.Unlock()
	if t.state != holding && t.state != answered {
		return
	}
	now, corrected := t.pacer.clock.Now(), false
	for i := range t.steps {
		if step := &t.steps[i]; step.Charge.Estimated {
			step.Gate.(gate.Finisher).Finish(&step.Charge, used, now)
			step.Charge.Estimated, corrected = false, corrected || step.Limit == nil
		}
	}
	// No reply could tell another process what a rule was charged. If calls are waiting, the next draw does.
	if corrected && len(t.scope.lanes) == 0 {
		news = t.scope.report(t, now)
	}
	t.dispatch(now)
}

// Release ends the ticket. If it comes before [Ticket.Done], the request got no
// reply and counts as spent. Further calls do nothing.
func (t *Ticket) Release() { t.end(gate.Lost) }

// end ends a ticket in any state. If it awaits a reply, that is the outcome.
func (t *Ticket) end(o Outcome) {
	t.pacer.mu.Lock()
	defer t.pacer.mu.Unlock()
	if t.state == settled {
		return
	}
	s, now := t.scope, t.pacer.clock.Now()
	if t.state == queued {
		s.drop(t, nil, now)
		t.dispatch(now)
		return
	}
	if o == gate.Lost {
		took, cutOff := now.Sub(t.sentAt.Time), now >= t.terms.Deadline
		s.callers.reply.End(took, t.headTook, cutOff)
		t.shape.reply.End(took, t.headTook, cutOff)
	}
	if t.state == inFlight {
		t.settle(o, &Reading{}, now)
	}
	if t.state != answered {
		t.leave(now)
	}
	t.finish(now)
	t.dispatch(now)
}
