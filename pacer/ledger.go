package pacer

import (
	"context"
	"encoding/hex"
	"time"

	"github.com/ratepace/ratepace/internal/ledger"
)

// A Ledger lets many processes spend one budget. Package redisledger provides
// one. The interface is opaque: its method is not for other packages to call or
// implement.
type Ledger interface {
	Exchange(context.Context, ledger.Exchange) (ledger.Statement, error)
}

const (
	// rejoinGap is the time between tries at a ledger that has failed.
	rejoinGap = time.Second

	// keepAccounts is how long an account outlives its window or pause.
	keepAccounts = 10 * time.Minute

	// The wait for the answer to another process's probe doubles up to maxPoll.
	firstPoll = 5 * time.Millisecond
	maxPoll   = time.Second

	// maxTripDebt is how many round trips may go unrewarded before asking less often.
	maxTripDebt = 4
)

// An outage tracks a ledger that has failed.
type outage struct {
	down    bool
	scope   string    // where it failed
	retryAt time.Time // never, while a try is under way
}

// sharing reports whether requests must draw on the ledger. During an outage
// it tries the ledger now and then, aside, so that no request waits for it.
func (p *Pacer) sharing(now time.Time) bool {
	if p.outage.down && !now.Before(p.outage.retryAt) {
		p.outage.retryAt = never
		go p.rejoin(p.outage.scope)
	}
	return p.Ledger != nil && !p.outage.down
}

func (p *Pacer) rejoin(scope string) {
	// A write, since a store that only reads is no use.
	_, err := p.Ledger.Exchange(context.Background(), ledger.Exchange{
		Scope: scope, Entries: []ledger.Entry{{Account: "ping", Note: []byte("{}")}}, Keep: time.Minute,
	})
	p.mu.Lock()
	defer p.mu.Unlock()
	p.outage.down, p.outage.retryAt = err != nil, time.Now().Add(rejoinGap)
}

// goAlone starts an outage, and reports whether it is a new one.
func (p *Pacer) goAlone(scope string, now time.Time) bool {
	if p.outage.down {
		return false
	}
	p.outage = outage{down: true, scope: scope, retryAt: now.Add(rejoinGap)}
	for _, s := range p.scopes.byID {
		for _, m := range s.meters {
			m.leaveFleet()
		}
	}
	return true
}

// consult has t, which its own process would admit, ask the ledger. It returns
// when to look again.
func (s *scope) consult(t *Ticket, now time.Time) time.Time {
	f := &t.lane.fleet
	if at := later(f.slot, f.pollAt); at.After(now) {
		return at
	}
	if !s.exchanging {
		t.asks = true
		t.signal()
	}
	return never
}

// awaitsFleet reports whether v may be waiting on another process's probe,
// whose answer only the ledger can give.
func (t *Ticket) awaitsFleet(v verdict, now time.Time) bool {
	return t.lane.fleet.poll > 0 && !v.firm.active(now) && v.pending.reason == ReasonProbe && v.pending.meter != nil
}

// draw asks the ledger for t's slot, on t's own goroutine.
func (p *Pacer) draw(ctx context.Context, t *Ticket) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s := t.scope; t.state == queued && !s.exchanging {
		s.exchange(ctx, t, true)
		s.flush(ctx)
	}
}

// flush tells the ledger the news that should not wait for the next draw.
func (s *scope) flush(ctx context.Context) {
	for len(s.unreported) > 0 && !s.exchanging {
		t := s.unreported[0]
		s.unreported = s.unreported[1:]
		if !s.pacer.outage.down {
			s.exchange(ctx, t, false)
		}
	}
}

// exchange makes one round trip about t's lane. It lets go of the lock
// meanwhile. A scope makes one at a time, so that it can tell its own spending
// from the others'.
func (s *scope) exchange(ctx context.Context, t *Ticket, draw bool) {
	p := s.pacer
	start := time.Now()
	trip := s.prepare(t, draw, start)
	trip.Scope = hex.EncodeToString(s.id[:16])

	var statement ledger.Statement
	var err error
	s.exchanging = true
	p.unlocked(func() { statement, err = p.Ledger.Exchange(ctx, trip.Exchange) })
	s.exchanging = false

	now := time.Now()
	if err == nil {
		s.conclude(trip, statement, now.Sub(start), now)
	}
	failed := err != nil && ctx.Err() == nil && p.goAlone(trip.Scope, now)
	s.dispatch(now)
	if failed {
		p.unlocked(func() {
			p.logger().WarnContext(ctx, "ratepace: the shared ledger failed; pacing alone until it is back", "error", err)
		})
	}
}

func (p *Pacer) unlocked(f func()) {
	p.mu.Unlock()
	defer p.mu.Lock()
	f()
}

// awaitSlot sleeps until the slot that the ledger gave t. If a pause has begun
// by then, it puts t back in the queue and reports false.
func (p *Pacer) awaitSlot(ctx context.Context, t *Ticket) bool {
	d := time.Until(t.sent.time)
	if d <= 0 {
		return true
	}
	p.announce(ctx, t.scope, Wait{Scope: t.scope.label, Reason: ReasonSpacing, Until: t.sent.time})
	if sleep(ctx, d) != nil {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	s, now := t.scope, time.Now()
	if !s.pausedFor(t.lane).After(now) {
		return true
	}
	s.ungrant(t)
	s.enqueue(t)
	s.dispatch(now)
	return false
}
