package pacer

import (
	"context"
	"math"
	"time"

	"github.com/ratepace/ratepace/pacer/internal/gate"
)

// Estimate returns how long n more requests like r would take, after those queued that
// would go first. It reports false if r has no rule, and no reply has yet shown what it
// draws on. With a [Ledger], it first waits up to a second for what that holds.
func (p *Pacer) Estimate(r Request, n int) (time.Duration, bool) {
	if r.check() != nil {
		return 0, false
	}
	p.catchUp(context.Background(), &r)
	p.mu.Lock()
	defer p.mu.Unlock()
	t := p.suppose(&r)
	s, now := t.scope, t.terms.Asked
	if t.steps.At(&s.contact) != nil && len(t.rules) == 0 && t.pausedUntil() <= now {
		return 0, false
	}
	n = min(max(n, 0), math.MaxInt32)
	if n == 0 && len(s.lanes) == 0 {
		return 0, true
	}

	roundTrip := s.callers.roundTrip.Usual()
	job := gate.Job{Demand: &t.demand, Workers: s.callers.workers(), Start: max(t.pausedUntil().Sub(now).Seconds(), 0)}
	job.Top = job.Workers / roundTrip.Seconds()
	finish := job.Start + float64(n-1)/job.Top
	for _, step := range t.steps {
		job.N = float64(n) + s.ahead(t, n, step.Gate)
		if d, ok := step.Gate.(gate.Describer); ok && job.N > 0 {
			finish = max(finish, d.Estimate(job, now))
		}
	}
	return gate.Seconds(finish) + roundTrip, true
}

// ahead is what the waiters that would go before n like t will take of a gate, in requests like t.
func (s *scope) ahead(t *Ticket, n int, g gate.Gate) (requests float64) {
	const sample = 64 // waiters, to price a queue by
	for _, l := range s.lanes {
		if l.steps.At(g) == nil {
			continue
		}
		each := 1.0
		if q, ok := g.(gate.Quota); ok {
			some, sum := l.queue.members()[:min(l.queue.len(), sample)], 0.0
			for _, u := range some {
				sum += q.Share(&u.demand)
			}
			if own := q.Share(&t.demand); own > 0 {
				each = sum / float64(len(some)) / own
			}
		}
		requests += each * float64(l.queue.Before(t.req.Priority, t.req.Tenant, n))
	}
	return math.Round(requests)
}

// suppose returns a ticket for r that has its steps, but is no user of its scope.
func (p *Pacer) suppose(r *Request) *Ticket {
	t, now := p.newTicket(r), p.clock.Now()
	s := p.scopes.byID[r.Scope]
	if s == nil {
		s = p.newScope(r)
	}
	s.useRules(t, now)
	t.leaveRules() // they stay in the book for as long as the lock is held
	t.terms = r.terms(time.Time{}, now)
	s.join(t)
	s.updateDemand(t, now)
	return t
}

// pausedUntil is the end of the longest pause or backoff that is known to cover t.
func (t *Ticket) pausedUntil() gate.Time {
	until := t.scope.reach.Ban.Until
	for _, step := range t.steps {
		if step.Limit != nil && !step.Guessed {
			until = max(until, step.Limit.PausedUntil())
		}
	}
	return until
}
