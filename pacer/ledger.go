package pacer

import (
	"context"
	"encoding/hex"
	"errors"
	"slices"
	"time"

	"github.com/ratepace/ratepace/internal/ledger"
	"github.com/ratepace/ratepace/pacer/internal/declared"
	"github.com/ratepace/ratepace/pacer/internal/fleet"
	"github.com/ratepace/ratepace/pacer/internal/gate"
	"github.com/ratepace/ratepace/pacer/internal/reach"
)

// A Ledger lets many processes spend one budget, and keeps it when they end. Packages
// fileledger and redisledger provide one. The interface is opaque: its method is not
// for other packages to call or implement.
type Ledger interface {
	Exchange(context.Context, ledger.Exchange) (ledger.Statement, error)
}

const (
	// reportPatience is the longest that a caller waits for the ledger to hear its news.
	reportPatience = time.Second

	// staleSlot is how long after its slot a booking may still be used. The other
	// processes take a request to have been sent at its slot.
	staleSlot = 250 * time.Millisecond
)

// newMember returns the member for a scope, or if that is nil, for an origin's shared rules.
func (p *Pacer) newMember(o declared.Owner, s *scope) *fleet.Member {
	m := &fleet.Member{Link: p.link, ID: hex.EncodeToString(o.ID[:16]), Host: o.Host}
	if s != nil {
		m.Reach = &s.reach
	}
	m.Wake = func(steps []reach.Step, forgotten bool, now gate.Time) {
		switch {
		case s != nil && forgotten:
			s.forget(now)
		case s != nil:
			s.update(now)
		case forgotten:
			p.forgetRules(o.ID)
		}
		for i := range steps {
			p.dispatcher.wake(steps[i].Gate)
		}
		p.dispatcher.wake(&m.Turn)
		p.dispatcher.run(now)
	}
	return m
}

// members returns those that r must draw on: none without a Ledger.
func (s *scope) members(r *Request) []*fleet.Member {
	p := s.pacer
	switch {
	case s.member == nil:
		return nil
	case !r.shares():
		return []*fleet.Member{s.member}
	case p.origins[r.Origin] == nil:
		if p.origins == nil || len(p.origins) >= maxRemembered {
			p.origins = map[[32]byte]*fleet.Member{}
		}
		p.origins[r.Origin] = p.newMember(r.owner(true), nil)
	}
	return []*fleet.Member{s.member, p.origins[r.Origin]}
}

func (t *Ticket) booked() bool { return t.waiter != nil && t.waiter.seat.key[bySlot] < gate.Never }

func (s *scope) exchanging() bool { return s.member != nil && s.member.Began() != 0 }

// addPolling adds to v the wait before t's lane may ask the ledger again.
func (t *Ticket) addPolling(v *verdict, now gate.Time) {
	if t.waiter == nil || t.booked() {
		return
	}
	poller := &t.waiter.lane.poller
	if v[gate.Firm].Until > now {
		poller.Wait = 0 // the lane has something else to wait for
	}
	for f, h := range poller.Verdict {
		v.add(gate.Firmness(f), h, &reach.Step{})
	}
}

// consult gets the fleet's word on t, which its own process holds for h. It returns
// what holds t and when to look again; if that is not after now, t may go.
func (s *scope) consult(t *Ticket, h hold, now gate.Time) (_ hold, next gate.Time) {
	w := t.waiter
	if w == nil {
		return h, gate.Never // it must queue while the ledger is asked
	}
	if t.booked() {
		if max(h.Until, now).Sub(w.slot) > staleSlot {
			s.unbook(t, now)
			return s.admit(t, now)
		} else if w.slot > h.Until {
			h = hold{Hold: gate.Hold{Until: w.slot, Reason: ReasonSpacing}}
		}
		return h, h.Until
	}

	if poller := &w.lane.poller; h.Until > now {
		// A probe that holds t may be another process's, whose answer only the ledger can give.
		if _, pooled := h.gate.(gate.Quota); !pooled || h.Reason != ReasonProbe || poller.Wait == 0 {
			return h, h.Until
		}
		if poll := poller.Longest().Until; poll > now {
			return h, min(h.Until, poll)
		}
	}
	m := s.members(&t.req)[w.bookings]
	if m.Began() == 0 && m.Sharing(now) {
		s.draw(t, m, h.Until <= now, now)
	}
	if h.Until > now {
		return h, h.Until
	}
	return hold{gate: &m.Turn}, w.lane.ledgerDeadline(m.Began())
}

// ledgerDeadline returns when the lane stops waiting for an exchange that began then, because
// that has had half the time that some waiter has. A rule is never exceeded for that.
func (l *lane) ledgerDeadline(began gate.Time) gate.Time {
	if t := l.queue.first(byLastCall); t != nil && len(t.rules) == 0 {
		return t.terms.LedgerDeadline(began)
	}
	return gate.Never
}

func (t *Ticket) fleetRequest() fleet.Request {
	return fleet.Request{
		Call: t.req.call(), Steps: slices.Clone(t.steps), Rules: t.rules, Demand: t.demand,
		Unanswered: !t.shape.answered, Urgent: t.req.Priority > 0,
	}
}

// draw asks a member for t's slot. Once all its members have booked one, t passes its
// other gates again when the last comes.
func (s *scope) draw(t *Ticket, m *fleet.Member, admitted bool, now gate.Time) {
	w, l, bookings := t.waiter, t.waiter.lane, t.waiter.bookings
	_, latest := t.terms.GivesWay(now, l.due())
	r := t.fleetRequest()
	r.Patience, r.Admitted = max(latest.Sub(now), 0), admitted
	if t.req.shares() && (bookings == 0 || slices.ContainsFunc(t.req.Rules, func(r Rule) bool { return !r.Shared })) {
		r.Patience = 0 // a later slot from its scope or its origin would leave the other's booking too early
	}
	w.heldSince = 0 // if it is denied, others have been testing the guess that held it
	wanted := func() bool { return t.state == queued && w.lane == l && w.bookings == bookings }
	m.Draw(r, &l.poller, now, wanted, func(b fleet.Booking) {
		t.steps = slices.Clone(t.steps)
		for _, charged := range b.Charged {
			step := t.steps.At(charged.Gate)
			step.Taken, step.Charge = true, charged.Charge
		}
		w.probe, w.slot = w.probe || b.Probe, max(w.slot, b.Slot)
		w.bookings++
		if w.bookings == len(s.members(&t.req)) {
			l.queue.setSlot(t, w.slot)
		}
		s.pacer.dispatcher.ready(l)
	})
}

// unbookIfStale gives back t's booking with its scope, if its origin has long been denying it one.
func (s *scope) unbookIfStale(t *Ticket, now gate.Time) {
	w := t.waiter
	if w == nil || w.bookings == 0 || t.booked() {
		return
	}
	if origin := s.members(&t.req)[w.bookings]; origin.Began() == 0 && w.lane.held.gate != &origin.Turn && now.Sub(w.slot) > staleSlot {
		s.unbook(t, now)
	}
}

// unbook gives back what a waiter has booked.
func (s *scope) unbook(t *Ticket, now gate.Time) {
	w := t.waiter
	if w.bookings == 0 {
		return
	}
	t.uncharge(now)
	s.report(t, now)
	w.lane.queue.setSlot(t, gate.Never)
	w.slot, w.bookings, w.probe = 0, 0, false
}

// uncharge takes back what t's bookings charged to this process's gates.
func (t *Ticket) uncharge(now gate.Time) {
	at := t.pacer.clock.At(now)
	unsent := gate.Reply{Demand: &t.demand, Sent: at, At: at, Outcome: gate.Unsent}
	for i := range t.steps {
		if step := &t.steps[i]; step.Taken {
			step.Gate.Settle(&step.Charge, &unsent)
			step.Taken, step.Charge = false, gate.Charge{}
		}
	}
}

// isNews reports whether other processes should not have to wait for the next draw to hear of t's reply.
func (s *scope) isNews(t *Ticket, o Outcome, refused bool, now gate.Time) bool {
	givenBack := len(t.rules) > 0 && (o == OutcomeUnsent || o == OutcomeFree)
	// A short process may end with its first call of some shape, and then no draw follows.
	const fewShapes = 4
	mayBeLast := !t.answered && len(s.callers.shapes) <= fewShapes && len(s.lanes) == 0
	awaited := t.waiter != nil && t.waiter.probe
	return s.member.Sharing(now) &&
		(refused || givenBack || mayBeLast || awaited || s.gates != s.reach.GatesVersion || s.member.Surprised(t.steps))
}

// A report is word that is on its way to the ledger. The zero report is none.
type report struct {
	heard    []<-chan struct{} // each is closed once the ledger has heard one member
	patience time.Duration     // how long that is worth waiting for
}

func (r *report) await(ctx context.Context) {
	if len(r.heard) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, r.patience)
	defer cancel()
	for _, c := range r.heard {
		select {
		case <-c:
		case <-ctx.Done():
		}
	}
}

// report tells the ledger where t's gates stand.
func (s *scope) report(t *Ticket, now gate.Time) report {
	r := report{patience: min(reportPatience, t.terms.Deadline.Sub(now)/2)}
	for _, m := range s.members(&t.req) {
		r.heard = append(r.heard, m.Report(t.fleetRequest(), now))
	}
	return r
}

// refresh looks for news now and then while t is held until a far time.
func (s *scope) refresh(t *Ticket, until, now gate.Time) {
	if until.Sub(now) <= gate.LongestGuess {
		return
	}
	for _, m := range s.members(&t.req) {
		m.Refresh(t.fleetRequest, now)
	}
}

// holdIsOver reports whether the long hold that t failed for may have been lifted by
// another process, as when that was told to forget it.
func (p *Pacer) holdIsOver(ctx context.Context, t *Ticket, err error) bool {
	wait, ok := errors.AsType[*WaitError](err)
	if !ok || p.Ledger == nil || time.Until(wait.Until) <= gate.LongestGuess {
		return false
	}
	p.catchUp(ctx, &t.req)
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.clock.Now()
	return t.version != t.scope.reach.StepsVersion || t.scope.judge(t, now)[gate.Firm].Until <= now
}

// catchUp takes in what the Ledger holds of r's budgets. The first exchange may
// only tell of limits, and the second of their counts.
func (p *Pacer) catchUp(ctx context.Context, r *Request) {
	for round := 0; round < 2 && p.Ledger != nil; round++ {
		p.mu.Lock()
		s, t := p.use(r), p.suppose(r)
		now := t.terms.Asked
		news, gates := s.report(t, now), s.reach.GatesVersion
		p.mu.Unlock()
		news.patience /= 2 // for each round
		news.await(ctx)

		p.mu.Lock()
		learned := s.reach.GatesVersion != gates
		p.use(r).restIfIdle(now)
		p.mu.Unlock()
		if !learned {
			return
		}
	}
}
