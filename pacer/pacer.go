package pacer

import (
	"cmp"
	"context"
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/ratepace/ratepace/pacer/internal/declared"
	"github.com/ratepace/ratepace/pacer/internal/fleet"
	"github.com/ratepace/ratepace/pacer/internal/gate"
	"github.com/ratepace/ratepace/pacer/internal/patience"
	"github.com/ratepace/ratepace/pacer/internal/reach"
)

// defaultMaxWait outlasts an hourly window and its rounding.
const defaultMaxWait = 65 * time.Minute

// A Pacer admits requests no faster than their budgets allow. The zero Pacer
// is ready to use, is safe for concurrent use, and has nothing to close. Its
// fields must not change after the first call.
type Pacer struct {
	// Strategy says how budgets are spent.
	Strategy Strategy

	// MaxRate and MaxInFlight cap each scope, for limits that no reply
	// reports. Zero means no cap.
	MaxRate     rate.Limit
	MaxInFlight int

	// Reserve is the share of each quota, from 0 up to but not including 1,
	// that only a request with a Priority above 0 may spend.
	Reserve float64

	// OnWait, if not nil, is called on the caller's goroutine before it waits,
	// and again if its wait changes while it is first in the queue.
	OnWait func(Wait)

	// Logger is told of pauses over a minute and of the Ledger's outages.
	// Nil means [slog.Default].
	Logger *slog.Logger

	// Ledger shares budgets with other processes. Nil means this one alone.
	Ledger Ledger

	mu         sync.Mutex // guards what follows, and every scope and Ticket
	clock      gate.Clock
	random     *rand.Rand
	scopes     scopes
	rules      declared.Book
	dispatcher dispatcher

	// Room for the reply that is being settled, which saves an allocation for each.
	answer reach.Answer
	limits []Limit

	// These are nil without a Ledger.
	link    *fleet.Link
	origins map[[32]byte]*fleet.Member
}

// start makes what the zero Pacer lacks.
func (p *Pacer) start() {
	var seed [32]byte
	cryptorand.Read(seed[:]) // which a test can fix, with testing/cryptotest
	p.random, p.dispatcher = rand.New(rand.NewChaCha8(seed)), newDispatcher()
	if p.Ledger != nil {
		p.link = &fleet.Link{Exchange: p.Ledger.Exchange, Lock: &p.mu, Clock: &p.clock, Logger: p.logger, Random: p.random}
	}
}

// Admit waits until r may be sent. The error is a [*WaitError] if a binding wait
// would outlast r.MaxWait or r.SendBy, or leave no time for the reply before the
// context's deadline. It is the context's own if that is cancelled. The caller
// must settle the Ticket.
func (p *Pacer) Admit(ctx context.Context, r Request) (*Ticket, error) {
	if !(p.Reserve >= 0 && p.Reserve < 1) {
		return nil, fmt.Errorf("pacer: Reserve is %v: it must be at least 0 and less than 1", p.Reserve)
	}
	if err := r.check(); err != nil {
		return nil, err
	}
	t := p.newTicket(&r)
	admitted, err := p.await(ctx, t)
	if err != nil && p.holdIsOver(ctx, t, err) {
		return p.await(ctx, p.newTicket(&r))
	}
	return admitted, err
}

func (p *Pacer) newTicket(r *Request) *Ticket {
	t := &Ticket{pacer: p, req: *r}
	t.kind = r.call().Kind()
	t.demand = gate.Demand{
		Cost: r.Cost, Estimates: r.Estimates, Size: r.Size, Shape: r.call().Shape(),
		Strategy: p.Strategy, Complete: r.Backlog > 0,
	}
	if r.Priority <= 0 {
		t.demand.Reserve = p.Reserve
	}
	return t
}

// terms returns how long r can wait, from now.
func (r *Request) terms(deadline time.Time, now gate.Time) patience.Terms {
	return patience.New(now, deadline, r.SendBy, cmp.Or(r.MaxWait, defaultMaxWait))
}

// await has t arrive, and blocks until it is admitted or fails.
func (p *Pacer) await(ctx context.Context, t *Ticket) (*Ticket, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	deadline, _ := ctx.Deadline()
	p.mu.Lock()
	now := p.clock.Now()
	t.terms = t.req.terms(deadline, now)
	p.use(&t.req).arrive(t, deadline, now)
	state, err := t.state, t.err
	p.mu.Unlock()

	if state == queued {
		err = p.wait(ctx, t)
	}
	if err != nil {
		return nil, err
	}
	return t, nil
}

// wait blocks until t, which is queued, is admitted or fails.
func (p *Pacer) wait(ctx context.Context, t *Ticket) (err error) {
	admitted := false
	defer func() { // also if a hook panics
		if !admitted {
			t.end(gate.Unsent)
		}
	}()
	w, wait := t.waiter, Wait{Scope: t.scope.label, Reason: ReasonQueue}
	for {
		select {
		case <-w.wake:
		case <-ctx.Done():
		}
		p.mu.Lock()
		state, err, news := t.state, t.err, w.news
		if news {
			wait, w.news = t.describe(w.announced), false
		}
		p.mu.Unlock()

		switch {
		case err != nil:
			return err
		case errors.Is(ctx.Err(), context.DeadlineExceeded):
			if !wait.Until.After(time.Now()) { // the wait announced is over
				wait.Reason, wait.Until = ReasonQueue, time.Time{}
			}
			return newWaitError(wait, patience.Deadline)
		case ctx.Err() != nil:
			return ctx.Err()
		}
		if news {
			p.announce(ctx, t.scope, wait)
		}
		if state == inFlight {
			admitted = true
			return nil
		}
	}
}

// announce tells the hooks of a wait. The log gets each long pause once, and no path.
func (p *Pacer) announce(ctx context.Context, s *scope, w Wait) {
	p.mu.Lock()
	log := w.Reason != ReasonProbe && time.Until(w.Until) > time.Minute && w.Until.Sub(s.logged) > time.Minute
	if log {
		s.logged = w.Until
	}
	p.mu.Unlock()
	if log {
		p.logger().WarnContext(ctx, "ratepace: waiting for a rate limit",
			"scope", w.Scope, "limit", w.Limit, "reason", w.Reason.String(), "until", w.Until)
	}
	if p.OnWait != nil {
		p.OnWait(w)
	}
}

// NeedsEstimates reports whether r's Estimates could matter. They do not once calls like r
// have been answered and every known limit counts requests, which spares the caller the work.
func (p *Pacer) NeedsEstimates(r Request) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.scopes.byID[r.Scope]
	if s == nil || r.Model != "" || len(r.Rules) > 0 || s.reach.CountsOtherUnits {
		return true
	}
	shape := s.callers.shapes[r.call().Shape()]
	return shape == nil || !shape.answered
}

// Forget drops what is known of r's scope, in the [Ledger] too: its counts, those of its
// rules, its pauses and what was learned from refusals. If r has a rule that is Shared,
// its origin's counts go too. Waiting requests start afresh.
func (p *Pacer) Forget(r Request) {
	p.mu.Lock()
	now := p.clock.Now()
	s := p.use(&r)
	s.forget(now)
	if r.shares() {
		p.forgetRules(r.Origin)
	}
	news := report{patience: reportPatience}
	for _, m := range s.members(&r) {
		news.heard = append(news.heard, m.Forget(now))
	}
	p.dispatcher.run(now)
	s.restIfIdle(now)
	p.mu.Unlock()
	news.await(context.Background())
}

// forgetRules gives an owner's rules their whole quotas back.
func (p *Pacer) forgetRules(owner [32]byte) {
	for rule := range p.rules.All() {
		if rule.Owner.ID == owner {
			p.dispatcher.wake(rule.Gate)
			rule.Forget()
		}
	}
}

func (p *Pacer) logger() *slog.Logger { return cmp.Or(p.Logger, slog.Default()) }
