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

	// slowTrip is the least that a round trip takes before a request may go without it.
	slowTrip = 100 * time.Millisecond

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
	told    bool      // it was logged, and no exchange for its scope has worked since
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

// goAlone starts an outage, and reports whether that is news.
func (p *Pacer) goAlone(scope string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.outage.down {
		return false
	}
	news := !p.outage.told
	p.outage = outage{down: true, told: true, scope: scope, retryAt: time.Now().Add(rejoinGap)}
	for _, s := range p.scopes.byID {
		for _, m := range s.meters {
			m.leaveFleet()
		}
	}
	return news
}

// consult has the ledger asked for the slot of t, which its own process would
// admit, and returns when to look again. If that is not after now, the ledger
// is slow and has had half the time to a waiter's deadline, and t goes without it.
func (s *scope) consult(t *Ticket, now time.Time) time.Time {
	f := &t.lane.fleet
	if at := later(f.slot, f.pollAt); at.After(now) {
		return at
	}
	if s.exchanging.IsZero() {
		s.startExchange(t, true, nil, now)
	}
	if u := t.lane.queue.first(byDeadline); u != nil && !u.deadline.Equal(never) {
		return s.exchanging.Add(max(u.deadline.Sub(s.exchanging)/2, slowTrip))
	}
	return never
}

// awaitsFleet reports whether v may be waiting on another process's probe,
// whose answer only the ledger can give.
func (t *Ticket) awaitsFleet(v verdict, now time.Time) bool {
	return t.lane.fleet.poll > 0 && !v.firm.active(now) && v.pending.reason == ReasonProbe && v.pending.meter != nil
}

// A report is news that should not wait for the next draw.
type report struct {
	ticket *Ticket
	done   chan struct{}
}

// report tells the ledger of t's reply, and waits for that for at most half the
// time to t's deadline. It lets go of the lock meanwhile.
func (s *scope) report(t *Ticket, now time.Time) {
	r := report{t, make(chan struct{})}
	if s.exchanging.IsZero() {
		s.startExchange(t, false, r.done, now)
	} else {
		s.unreported = append(s.unreported, r)
	}
	patience := time.Second
	if !t.deadline.IsZero() {
		patience = min(patience, t.deadline.Sub(now)/2)
	}
	s.pacer.mu.Unlock()
	defer s.pacer.mu.Lock()
	select {
	case <-r.done:
	case <-time.After(patience):
	}
}

// startExchange makes one round trip about t's lane, and closes done after it.
// It runs aside from every caller, so that a caller's deadline can neither cut
// it short nor be missed for it. A scope makes one at a time, so that it can
// tell its own spending from the others'.
func (s *scope) startExchange(t *Ticket, draw bool, done chan struct{}, start time.Time) {
	p := s.pacer
	trip := s.prepare(t, draw, start)
	trip.Scope = hex.EncodeToString(s.id[:16])
	s.exchanging = start
	go func() {
		if done != nil {
			defer close(done)
		}
		statement, err := p.Ledger.Exchange(context.Background(), trip.Exchange)
		if err != nil && p.goAlone(trip.Scope) {
			p.logger().Warn("ratepace: the shared ledger failed; pacing alone until it is back", "error", err)
		}

		p.mu.Lock()
		defer p.mu.Unlock()
		now := time.Now()
		if s.exchanging = (time.Time{}); err == nil {
			s.conclude(trip, statement, now.Sub(start), now)
			p.outage.told = p.outage.told && p.outage.scope != trip.Scope
		}
		for len(s.unreported) > 0 && s.exchanging.IsZero() {
			r := s.unreported[0]
			if s.unreported = s.unreported[1:]; p.outage.down {
				close(r.done)
			} else {
				s.startExchange(r.ticket, false, r.done, now)
			}
		}
		s.dispatch(now)
	}()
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
