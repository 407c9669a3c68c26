package pacer

import (
	"slices"
)

const (
	// maxSilence is how many replies may fail to mention a limit after its
	// reset before it is taken to be gone.
	maxSilence = 4

	// shyWindows is how many quotas' worth of silence that takes for a shy limit.
	shyWindows = 100
)

// noteSilence counts a success against the limits of t's lane that it leaves
// out after their reset.
func (t *Ticket) noteSilence(named []*meter, now moment) {
	for _, m := range t.lane.meters {
		if (len(named) == 0 || m.shy) && now.time.After(m.reset.resume) && !slices.Contains(named, m) {
			m.silent++
			m.shy = m.shy && float64(m.silent) < shyWindows*m.quota
		}
	}
}

// noteMention records that a reply names m, as l. A limit that refuses a request
// sent while it was being left out is shy. noteMention reports whether that
// happened although m was already being paced as one.
func (t *Ticket) noteMention(m *meter, l Limit, refused bool, now moment) (unforeseen bool) {
	unbound := t.known && !slices.Contains(t.lane.meters, m) && (m.heard.tick > 0 || len(t.lane.meters) == 0)
	if m.silent > 0 || unbound {
		m.returned = now.tick
	}
	if refused && t.sent.tick < m.returned && l.HasRemaining && l.Remaining < 1 && l.Quota > 0 && !m.concurrent() {
		unforeseen, m.shy = m.shy, true
	}
	return unforeseen
}

// laneAfter returns the lane that a reply shows t's route to draw on, or nil
// if the reply shows nothing.
func (s *scope) laneAfter(t *Ticket, rt route, named []*meter, o Outcome, refused bool) *lane {
	if len(named) == 0 && (refused || o != OutcomeServed) {
		return nil
	}
	own := s.routes.own(rt)
	borrowed := own == nil
	if borrowed {
		own = t.lane
	}
	meters := slices.Clip(named)
	for _, m := range own.meters {
		// A reply that leaves a limit out does not lift it if the reply may be
		// the older news, or is a refusal, or names no limit at all.
		stays := !borrowed && (m.heard.tick > t.sent.tick || refused || len(named) == 0 && m.silent < maxSilence)
		related := !borrowed || len(named) == 0 || slices.Contains(own.meters, named[0])
		if (stays || m.shy && related) && !slices.Contains(named, m) {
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
