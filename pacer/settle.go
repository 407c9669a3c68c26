package pacer

import (
	"slices"
	"time"
)

// contactStep is how many more unknown routes may be tried at once for each that shows no limit.
const contactStep = 3

// grant admits t and charges its lane.
func (s *scope) grant(t *Ticket, now time.Time) {
	l := t.lane
	t.state, t.sent, t.charges = inFlight, s.moment(now), t.room[:0]
	for _, m := range l.meters {
		t.charges = append(t.charges, m.take(&t.req, now))
	}
	if l.throttle.sent(now) {
		l.recovery.restart(t.sent.tick)
	}
	if l.recovery.limit > 0 {
		t.ramps[0] = &l.recovery
		l.recovery.enter(now)
	}
	if !t.known {
		t.ramps[1] = &l.contact
		l.contact.enter(now)
	}
	if s.maxRate != nil {
		s.maxRate.ReserveN(now, 1)
	}
	s.open++
	if t.next = s.flying; t.next != nil {
		t.next.prev = t
	}
	s.flying = t
}

// ungrant takes back the admission of a request that was not sent.
func (s *scope) ungrant(t *Ticket) {
	s.land(t)
	for _, c := range t.charges {
		if c.meter.concurrent() {
			c.meter.open--
		} else {
			c.meter.refund(c)
		}
	}
	s.open--
	t.state, t.ramps = queued, [2]*ramp{}
}

// land notes that t no longer awaits a reply.
func (s *scope) land(t *Ticket) {
	if t.prev != nil {
		t.prev.next = t.next
	} else {
		s.flying = t.next
	}
	if t.next != nil {
		t.next.prev = t.prev
	}
	t.prev, t.next = nil, nil
	for _, r := range t.ramps {
		if r != nil {
			r.inFlight--
		}
	}
}

// abandon settles a request that got no reply. It may still be on its way.
func (s *scope) abandon(t *Ticket, now time.Time) {
	s.land(t)
	for _, c := range t.charges {
		if !c.meter.concurrent() {
			c.meter.lose(c, later(now, t.sent.time.Add(s.rtt.transit())))
		}
	}
}

// release gives up t's place among the requests in flight.
func (s *scope) release(t *Ticket, now time.Time) {
	for _, c := range t.charges {
		if c.meter.concurrent() {
			c.meter.open--
		}
	}
	s.open--
	s.leave(t, now)
}

// leave ends a ticket.
func (s *scope) leave(t *Ticket, now time.Time) {
	t.state = settled
	t.lane.users--
	s.prune(now)
	if s.users--; s.users == 0 {
		s.sortCredit = 0
		s.pacer.scopes.rest(s, now)
	}
}

// settle applies a reply to the budgets.
func (s *scope) settle(t *Ticket, o Outcome, r Reading, at time.Time) {
	now := s.moment(at)
	s.land(t)
	s.rtt.observe(at.Sub(t.sent.time))
	s.replies++
	s.sortCredit += 4

	var limitRoom [4]Limit
	var meterRoom [4]*meter
	limits, named := usable(limitRoom[:0], r.Limits), meterRoom[:0]
	split := !s.perModel && slices.ContainsFunc(limits, countsTokens)
	s.perModel = s.perModel || split
	rt := s.routeOf(&t.req)
	unforeseen := false
	for _, l := range limits {
		m := s.meterOf(keyOf(l, rt.model))
		named = append(named, m)
		unforeseen = t.noteMention(m, l, r.Refused, now) || unforeseen
	}
	if o == OutcomeServed && !r.Refused {
		t.noteSilence(named, now)
	}

	if l := s.laneAfter(t, rt, named, o, r.Refused); l != nil {
		if len(t.lane.meters) == 0 {
			l.pausedUntil = later(l.pausedUntil, t.lane.pausedUntil)
		}
		t.assign(l)
		if s.routes.bind(rt, l, at) || split {
			s.rebind()
		}
	}
	t.chargeLane()

	for _, c := range t.charges {
		m := c.meter
		switch i := slices.Index(named, m); {
		case i >= 0:
			m.observe(limits[i], c, r.Refused, t.sent, now, s.rtt)
		case m.concurrent():
		case o == OutcomeFree:
			m.refund(c)
		case !m.counted:
			m.land(c.amount)
		case m.shy && m.silent > 0:
			m.paceByPolicy(c, s.rtt)
		default:
			m.lose(c, at)
		}
	}

	if r.Refused {
		s.refuse(t, r, named, unforeseen, now)
		return
	}
	if o == OutcomeServed {
		t.lane.throttle.succeeded(t.sent, s.rtt)
		t.lane.pausedUntil = later(t.lane.pausedUntil, at.Add(min(r.RetryAfter, longestWait)))
	}
	if r := t.ramps[0]; r != nil && t.sent.tick > r.since {
		r.widen(1)
	}
	if r := t.ramps[1]; r != nil && len(named) == 0 {
		r.widen(contactStep)
	}
	if l := t.lane; s.replies == 1 && len(l.meters) == 0 && l.waiting() > 0 {
		l.recovery.open(now, s.rtt.smooth)
	}
}
