package pacer

import (
	"math"
	"math/rand/v2"
	"time"
)

// A share measures this client's part in the spending of a limit, over about
// the last quota's worth.
type share struct {
	mine, others float64
	sightings    float64 // replies that showed others' spending
	certain      bool    // there were several: one drop is not yet a rate
	refused      bool    // and nothing sent since has been served
	refusedAt    time.Time

	// lean is set while resets bring back too little for every sharer to probe
	// at once. It is a random factor that spreads their probes.
	lean float64
}

// learnShare looks in one reply for signs of others. It runs before the reply
// changes m.reset.
func (m *meter) learnShare(l Limit, c charge, shortfall float64, refused bool, sent, now time.Time) {
	s := &m.share
	switch {
	case refused && l.Remaining < c.amount:
		// Alone, this client is not refused. Count one more sharer for each run of refusals.
		if !s.refused {
			s.mine = max(s.mine, c.amount)
			s.observe(0, s.mine, m.quota)
		}
	case !c.exact || refused: // a shortfall says that the estimate was low
	case s.shared() && m.refill.kind == atReset && s.lean == 0 && !sent.Before(m.reset.resume):
		// The first reply of a window: whatever else is gone, others took.
		s.observe(c.amount, min(max(m.quota-l.Remaining-c.amount-m.unanswered(), shortfall), c.amount*s.weight()), m.quota)
	default:
		s.observe(c.amount, shortfall, m.quota)
	}
	if refused {
		s.refused, s.refusedAt = true, now
	} else if sent.After(s.refusedAt) {
		s.refused = false
	}
	if !s.shared() {
		return
	}
	if idle := now.Sub(m.heard.time); idle > m.period()/2 {
		// A client that holds back sees little, and others may have left.
		s.fade(math.Exp(-idle.Seconds() / m.period().Seconds() / 8))
	}
	if !sent.Before(m.reset.resume) {
		if s.lean = 0; refused || l.Remaining < min(m.quota/3, 4*c.amount*s.weight()) {
			s.lean = 0.5 + rand.Float64()
		}
	}
}

func (s *share) observe(mine, others, quota float64) {
	if others == 0 && s.others == 0 {
		s.mine = min(s.mine+mine, quota/8)
		return
	}
	keep := math.Exp(-(mine + others) / max(quota, 40))
	s.mine = s.mine*keep + mine
	if s.fade(keep); others > 0 {
		s.others += others
		s.sightings++
		s.certain = s.certain || s.sightings > 1
	}
}

func (s *share) fade(keep float64) {
	s.others *= keep
	if s.sightings *= keep; s.sightings < 0.25 {
		*s = share{mine: s.mine, refused: s.refused, refusedAt: s.refusedAt}
	}
}

// shared reports whether others are spending.
func (s *share) shared() bool { return s.certain }

// weight is how far the count falls for each unit that this client spends.
func (s *share) weight() float64 {
	if !s.shared() {
		return 1
	}
	const most = 64
	return min(1+s.others/max(s.mine, epsilon), most)
}

// reserve is what others may have spent by the time a request arrives.
func (m *meter) reserve(amount float64) float64 {
	others := m.share.weight() - 1
	return others*m.inFlight + min(2*others*amount, max(m.quota/4, 8*amount))
}

// sharedAt is [meter.spacedAt] for a limit that others spend too.
func (m *meter) sharedAt(amount float64, backlog int, strategy Strategy, rtt latency, now time.Time) time.Time {
	step := amount * m.share.weight()
	usable := min(m.available(), m.stated.Remaining) - m.reserve(amount)
	// Every sharer bursts at once, so the burst ends sooner, even for Eager.
	if strategy != Even && !Balanced.spreads(usable, 1.5*m.quota, float64(backlog)*step) {
		return time.Time{}
	}
	steady := m.lastSend.Add(m.steadyGap(amount))
	switch kind := m.refill.kind; {
	case kind == bucket || kind == sliding:
		return steady
	case usable >= amount && m.stated.Refill == RefillAtReset:
		return m.lastSend.Add(m.gap(step, usable, Even, rtt, now))
	case usable >= amount:
		return later(steady, m.lastSend.Add(m.gap(step, usable, Balanced, rtt, now)))
	case kind == suspected && m.share.lean > 0:
		return earlier(m.lastSend.Add(m.timeFor(3*step)), m.reset.resume) // to look for a rise
	}
	return later(steady, m.reset.resume.Add(m.afterReset(amount))) // the rest may be gone already
}

// steadyGap is the gap between requests at this client's share of the policy's
// rate. Every sharer slows as the count falls and speeds up as it rises, so
// that a count that refills settles at a level safely above zero.
func (m *meter) steadyGap(amount float64) time.Duration {
	target := m.reserve(amount)
	if m.refill.kind == bucket {
		target = max(target, m.quota/4) // which costs a bucket nothing
	}
	target = min(target, m.quota/2)
	speed := (min(m.stated.Remaining, m.available()) + amount) / (target + amount)
	return seconds(m.timeFor(amount).Seconds() * m.share.weight() / min(max(speed, 0.2), 2))
}
