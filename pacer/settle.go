package pacer

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"time"
)

const (
	// maxLimits is how many limits of one reply are followed.
	maxLimits = 32

	// maxSilence is how many replies may fail to mention a limit after its
	// reset before it is taken to be gone.
	maxSilence = 4
)

// grant admits t and charges its lane.
func (s *scope) grant(t *Ticket, now time.Time) {
	l := t.lane
	t.state, t.sent, t.charges = inFlight, s.moment(now), t.room[:0]
	for _, m := range l.meters {
		t.charges = append(t.charges, m.take(&t.req, now))
	}
	l.throttle.sent(now)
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
	for _, l := range limits {
		named = append(named, s.meterOf(keyOf(l, rt.model)))
	}

	for _, m := range t.lane.meters {
		if len(named) == 0 && o == OutcomeServed && !r.Refused && at.After(m.reset.resume) {
			m.silent++
		}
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
		default:
			m.lose(c, at)
		}
	}

	if r.Refused {
		s.refuse(t, r, named, now)
		return
	}
	if o == OutcomeServed {
		t.lane.throttle.succeeded(t.sent, s.rtt)
		t.lane.pausedUntil = later(t.lane.pausedUntil, at.Add(min(r.RetryAfter, longestWait)))
	}
	if r := t.ramps[0]; r != nil {
		r.widen(1)
	}
	if r := t.ramps[1]; r != nil && len(named) == 0 {
		r.widen(3)
	}
}

func countsTokens(l Limit) bool { return strings.HasSuffix(l.Unit, "tokens") }

// usable appends to dst the limits that can be paced by, made safe to compute with.
func usable(dst, limits []Limit) []Limit {
	for _, l := range limits[:min(len(limits), maxLimits)] {
		l.Unit = cmp.Or(l.Unit, unitRequests)
		if !valid(l.Quota) {
			l.Quota = 0
		}
		if !valid(l.Cost) {
			l.Cost = 0
		}
		if l.HasRemaining = l.HasRemaining && valid(l.Remaining); !l.HasRemaining {
			l.Remaining = 0
		}
		if l.HasReset = l.HasReset && l.Reset >= 0 && l.Reset <= longestWait; !l.HasReset {
			l.Reset = 0
		}
		if l.Window < 0 || l.Window > longestWait {
			l.Window = 0
		}
		l.Partition = digest(l.Partition)
		l.Precision = min(max(l.Precision, 0), time.Hour)
		policy := l.Quota > 0 && (l.Window > 0 || l.Unit == unitConcurrent) && !covered(l, limits)
		if (l.HasRemaining || policy) && !slices.ContainsFunc(dst, func(o Limit) bool { return keyOf(o, "") == keyOf(l, "") }) {
			dst = append(dst, l)
		}
	}
	return dst
}

// digest hides a partition key, which a server may build from a credential.
func digest(partition string) string {
	if partition == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(partition))
	return hex.EncodeToString(sum[:8])
}

// covered reports whether a policy without counters can be left to another
// limit of the reply. Servers that list several policies count the one with
// least left, so a count within this policy's quota stands for both.
func covered(policy Limit, limits []Limit) bool {
	return !policy.HasRemaining && slices.ContainsFunc(limits, func(l Limit) bool {
		return l.HasRemaining && cmp.Or(l.Unit, unitRequests) == policy.Unit && l.Remaining <= policy.Quota
	})
}

// laneAfter returns the lane that a reply shows t's route to draw on, or nil
// if the reply shows nothing.
func (s *scope) laneAfter(t *Ticket, rt route, named []*meter, o Outcome, refused bool) *lane {
	if len(named) == 0 && (refused || o != OutcomeServed) {
		return nil
	}
	own := s.routes.own(rt)
	if own == nil {
		return s.laneOf(rt.model, named)
	}
	meters := slices.Clip(named)
	for _, m := range own.meters {
		if slices.Contains(named, m) {
			continue
		}
		// A reply that leaves a limit out does not lift it if the reply may be
		// the older news, or is a refusal, or names no limit at all.
		if m.heard.tick > t.sent.tick || refused || len(named) == 0 && m.silent < maxSilence {
			meters = append(meters, m)
		}
	}
	if own.has(rt.model, meters) {
		return own
	}
	return s.laneOf(rt.model, meters[:min(len(meters), maxLimits)])
}

// rebind follows a change in which routes draw on which lanes.
func (s *scope) rebind() {
	s.misplaced = true
	for t := s.flying; t != nil; t = t.next {
		if l, _ := s.resolve(&t.req); l != t.lane {
			t.assign(l)
			t.chargeLane()
		}
	}
}

// chargeLane charges t, which was sent, to each meter of its lane that has not had it.
func (t *Ticket) chargeLane() {
	for _, m := range t.lane.meters {
		if !slices.ContainsFunc(t.charges, func(c charge) bool { return c.meter == m }) {
			t.charges = append(t.charges, m.adopt(&t.req, t.sent.time))
		}
	}
}

// refuse pauses what a refusal concerns: the limits that the request did not
// fit, or if it fitted them all, everything that it drew on.
func (s *scope) refuse(t *Ticket, r Reading, named []*meter, now moment) {
	var short []*meter
	timed := false // they say when to come back
	for _, c := range t.charges {
		m := c.meter
		if !slices.Contains(named, m) || !m.stated.HasRemaining {
			continue
		}
		cost := m.price(&t.req)
		t.futile = t.futile || !m.concurrent() && m.oversized(cost)
		if !c.exact && !m.concurrent() {
			cost.amount *= 4 // the estimate is the likely culprit
		}
		if m.stated.Remaining < cost.amount {
			short = append(short, m)
			timed = timed || m.stated.Reset > 0 && m.stated.Remaining < c.amount && m.refill.rate == 0
		}
	}
	pause := min(r.RetryAfter, longestWait)
	if t.futile || r.Retry == RetryNo && pause <= 0 {
		return
	}

	l := t.lane
	l.throttle.refused(t.sent.tick, now, len(short) == 0)
	l.recovery.limit = 1
	if pause <= 0 && !timed {
		pause = max(l.throttle.backoff(), min(r.MinBackoff, longestWait))
	}
	until := now.time.Add(pause)
	if r.Global {
		s.pausedUntil = later(s.pausedUntil, until)
	}
	for _, m := range short {
		if m.reset.sawRefusal(later(until, now.time.Add(m.stated.Reset))); pause > 0 {
			m.reset.bringForward(until)
		}
	}
	if len(short) == 0 {
		l.pausedUntil = later(l.pausedUntil, until)
		short = l.meters
	}
	for _, m := range short {
		m.pausedUntil = later(m.pausedUntil, until)
	}
}
