package pacer

import "slices"

// refuse pauses what a refusal concerns: the limits that the request did not
// fit, or if it fitted them all, everything that it drew on.
func (s *scope) refuse(t *Ticket, r Reading, named []*meter, unforeseen bool, now moment) {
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
	l.throttle.refused(t.sent.tick, now, len(short) == 0 || unforeseen)
	l.recovery.restart(now.tick)
	if pause > 0 {
		pause = l.throttle.pauseFor(pause)
	} else if !timed {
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
