package pacer

import (
	"context"
	"time"

	"github.com/ratepace/ratepace/pacer/internal/gate"
	"github.com/ratepace/ratepace/pacer/internal/patience"
)

// This file is how a request is sent once more.

// Futile reports whether the request was refused and is larger than a whole
// quota, so that no wait can help.
func (t *Ticket) Futile() bool {
	t.pacer.mu.Lock()
	defer t.pacer.mu.Unlock()
	return t.consequence.Futile
}

// Again releases t, backs off for the given time, and waits as [Pacer.Admit]
// does to send its request once more. By turns the request keeps its place in the
// queue, to use what its refusal taught, and goes to the back, so that others
// share the cost of probing a server that keeps refusing.
//
// After a fault, the error is a [*WaitError] if the scope's budget for retries is spent.
func (t *Ticket) Again(ctx context.Context, backoff time.Duration) (*Ticket, error) {
	t.Release()
	p := t.pacer
	u := p.newTicket(&t.req)
	u.history, u.demand.Resends = t.history, t.demand.Resends+1
	if u.demand.Resends%2 == 0 {
		u.history.turn = 0
	}

	w := Wait{Scope: t.scope.label, Reason: ReasonFault}
	var reopened <-chan struct{}
	if own := t.consequence.Backoff; own > backoff {
		w.Reason, backoff, reopened = ReasonPaused, own, t.consequence.Reopened
	}
	w.Until = time.Now().Add(backoff)
	if b := t.mayBackOff(ctx, backoff); b != patience.Unbounded {
		return nil, newWaitError(w, b)
	}
	if backoff > 0 {
		p.announce(ctx, t.scope, w)
		select {
		case <-time.After(time.Until(w.Until)):
		case <-reopened:
		case <-ctx.Done():
		}
	}
	return p.await(ctx, u)
}

// mayBackOff returns what rules out another attempt after so long, if anything.
func (t *Ticket) mayBackOff(ctx context.Context, backoff time.Duration) patience.Bound {
	deadline, _ := ctx.Deadline()
	t.pacer.mu.Lock()
	defer t.pacer.mu.Unlock()
	if h := &t.history; t.faulted && !t.scope.callers.retries.allows(h.faults, h.faultedAt[0], t.costly) {
		return patience.Retries
	}
	if backoff <= 0 {
		return patience.Unbounded
	}
	now := t.pacer.clock.Now()
	terms := t.req.terms(deadline, now)
	terms.Reply = t.terms.Reply
	return terms.Outlasted(now.Add(min(backoff, gate.LongestWait+1)), now)
}
