package reported

import (
	"math"

	"github.com/ratepace/ratepace/pacer/internal/gate"
)

// This file is how a Meter takes in a reply that has a count.

// shortfall is how far a count is below what this client alone would have left, bar
// the fraction of a unit that a whole count hides.
func (m *Meter) shortfall(remaining float64, atSend *gate.StateAtSend) float64 {
	return max(math.Floor(atSend.Granted-m.spent-remaining+gate.Epsilon), 0)
}

func (m *Meter) observe(c *gate.Charge, r *gate.Reply) {
	l := r.Limit
	if l.Quota > 0 {
		m.quota = max(l.Quota, l.Remaining)
	} else {
		m.quota = max(m.quota, l.Remaining+min(c.Amount, 1))
	}
	if l.Cost > 0 && !r.Refused {
		m.spend(l.Cost - c.Amount)
	}
	if r.Refused {
		m.spentBefore += c.Amount // it took nothing from this window
	}
	o, resume := m.place(c, r), m.reset.resume
	m.movement.observe(&o, r, &m.stated)

	if m.others == nil { // else m will be told who spent it
		o.shortfall = m.shortfall(l.Remaining, &c.AtSend)
	}
	m.observeAge(&o)
	o.shared = m.share.shared()
	if l.Quota == m.stated.Quota {
		m.attributeShortfall(&o, c, r)
	}
	if o.scattered {
		m.share = share{}
	}

	if o.where == pastWindow {
		m.raise()
		if m.classifier.overtakenInBucket(&o, &m.window) {
			m.setModel(&bucket{bucketRate(&o)})
		}
	} else {
		m.follow(&o, r)
	}
	if m.others != nil && m.reset.resume != resume {
		m.others.spentAtResume = c.Serial
	}
	m.heard, m.unsure = r.At, false
}

// attributeShortfall puts a count that fell too fast down to costs, or else to other users of the key.
func (m *Meter) attributeShortfall(o *observation, c *gate.Charge, r *gate.Reply) {
	shortfall := o.shortfall
	if o.refused {
		m.price.refused()
	} else {
		m.price.correct(o, c, m.stated.Remaining-o.Remaining)
		_, given := r.Demand.Cost[gate.UnitRequests]
		if !c.Estimated && !given && o.Unit == gate.UnitRequests && o.where != pastWindow {
			if m.price.weigh(o, r.Demand.Shape, m.outlook.rate, m.others != nil) {
				m.share, m.price.changed = share{}, o.tick
			}
			if r.Sent.Tick < m.price.changed {
				shortfall = 0 // it, and those sent with it, were charged at the old price
			}
		}
	}
	if o.first || o.refused && m.presumesWindow() {
		return
	}
	if shortfall > 0 && m.outlook.rate > 0 && o.lacks <= m.history.Since(o.sent.Add(-m.reset.period()))+m.inFlight {
		shortfall = 0 // this client's own requests explain the count, so it is the model's rate that is wrong
	}
	s, afterReset := &m.share, o.sent >= m.reset.resume
	if s.others > 0 {
		// Others who have stopped are forgotten well before a long window ends.
		memory := min(m.Period(), max(gate.LongestGuess, m.timeFor(leastMemory*c.Amount)))
		s.age(o.now.Sub(m.heard.Time), memory)
	}
	switch {
	case o.refused && o.Remaining < c.Amount:
		if r.Demand.Resends == 0 && (o.covered || afterReset) { // else it was no surprise
			s.observeRefusal(c.Amount, m.quota)
		}
	case c.Estimated || o.refused: // a shortfall says that the estimate was low
	case s.shared() && !m.outlook.gradual() && s.stagger == 0 && afterReset && o.Quota > 0 && o.Reset > m.Period()/2:
		// The first reply of a new window, and not a log's next entry: whatever else is gone from a stated quota, others took.
		gone := max(m.quota-o.Remaining-c.Amount-m.unanswered(), shortfall)
		s.observe(c.Amount, min(gone, c.Amount*s.weight()), m.quota)
	default:
		s.observe(c.Amount, shortfall, m.quota)
	}
	if s.shared() && afterReset {
		s.observeReset(o, c.Amount, m.quota, r.Random)
	}
}

// follow moves the window, the count and the model to suit a reply that is not of a past window.
func (m *Meter) follow(o *observation, r *gate.Reply) {
	if o.where == nextWindow {
		start := m.spent - m.unanswered() - o.cost
		m.spentLastWindow, m.spentBefore = start-m.spentBefore, start
		if o.Quota == 0 && o.Remaining+o.cost == m.spentLastWindow && m.stated.Remaining < o.cost {
			m.quota = m.spentLastWindow // two windows in a row have granted that much, whatever others once did
		}
		const littleLeft = 1.0 / 3 // this client's last reply may have come well before the end
		m.share.ranOut = o.followsLast && m.stated.Remaining <= m.quota*littleLeft
		m.reset.open(o.end, r.At)
	} else {
		m.reset.narrow(o.end, r.Sent.Tick)
	}
	o.carriedOver = m.quota - o.Remaining - (m.spent - m.spentBefore)
	if !o.refused { // else the model may be at fault, and not others
		o.shared = m.share.shared()
	}
	if !o.penalty {
		m.reset.longest = max(m.reset.longest, o.Reset)
	}
	m.reset.lastEarly = o.end.early
	m.stopwatch.observe(o, m.reset.longest)
	m.stated, m.asked = o.Limit, o.sent
	m.model = m.classifier.choose(o, &m.window)
	m.reset.rolled = m.reset.rolled || o.followsLast

	if o.shortfall > 0 {
		m.spend(o.shortfall)
		m.suspect = m.inFlight
	}
	if isBucket := m.model.outlook(&m.window).resetMeansFull; !isBucket || o.refused || o.overdraft > 0 {
		m.lower(o.Remaining - o.overdraft) // else the bucket has refilled since its count was taken
	}
	m.record(o.Remaining-o.overdraft, r.Sent, o.tick)
	if m.raise() {
		m.reset.countRose(o.tick)
	} else if m.share.shared() {
		m.reset.resume = m.reset.latest // others can hide a refill
	}
	o.granted, o.shared = m.left+m.spent, m.share.shared() || m.others != nil
	m.model.observe(*o, &m.window)
	m.setModel(m.model)
}

// Lacks reports whether the count in a refusal explains it. futile means that no wait can help.
func (m *Meter) Lacks(c *gate.Charge, d *gate.Demand) (lacks, futile bool) {
	price, l := m.charge(d), &m.stated
	// An estimate needs the server's word: a nearly whole count, or if only refusals
	// give a count, several refusals, each after waiting for the whole quota.
	const enoughResends = 2
	confirmed := l.Remaining >= m.quota*nearlyWhole || m.movement.served == 0 && d.Resends >= enoughResends
	futile = m.oversized(&price) && price.Nominal > m.quota && (!c.Estimated || confirmed)
	// An estimate may be this many times too low, and is then the likely culprit.
	const worstEstimate = 4
	if c.Estimated {
		price.Amount *= worstEstimate
	}
	return l.Remaining < price.Amount, futile
}

// Refused notes that the server refused a request for want of this quota, and named the
// time when it will accept one, or zero. It reports whether m knows when to try again.
func (m *Meter) Refused(c *gate.Charge, named gate.Time) (timed bool) {
	if named != 0 {
		m.reset.bringForward(named)
		m.reset.lastEarly = max(m.reset.lastEarly, named.Add(-precision(&m.stated)))
	}
	if u, ok := m.model.(*untimed); ok {
		u.length = max(u.length, named.Sub(u.oldest))
		m.setModel(u)
	}
	return named != 0 || m.stated.Reset > 0 && m.stated.Remaining < c.Amount && m.outlook.rate == 0
}
