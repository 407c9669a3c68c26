package reported

import (
	"time"

	"github.com/ratepace/ratepace/pacer/internal/gate"
)

// A movement follows how a count moves under served calls. That shows whether the
// count limits those calls at all, and whether they all spend the same counter.
type movement struct {
	counts int  // replies that had a count
	served int  // those that were no refusals
	still  int  // served replies in a row with the same count, in the lower half of the quota
	proven bool // the count has moved, or a refusal has enforced it

	formerQuota float64 // the quota before the current one

	// The calls that were sent after one reply and served before its reset, and the lowest of their counts.
	from          gate.StateAtSend
	fromTick      gate.Tick
	calls, lowest float64
}

// stillReplies is how many replies it takes to suspect that a count does not move.
const stillReplies = 3

// stuck reports whether the count has stayed where it is under served calls.
func (v *movement) stuck() bool { return !v.proven && v.still >= stillReplies }

func (v *movement) observe(o *observation, r *gate.Reply, last *gate.Limit) {
	// A balance with no quota and no reset may well be spent without limiting anything.
	moved := !o.first && o.Remaining != last.Remaining
	v.proven = v.proven || o.refused && o.Remaining < o.cost || moved && (o.Quota > 0 || o.HasReset) || o.Quota > 0 && o.Quota <= o.cost
	if moved || o.Quota > 0 && o.Remaining >= min(o.Quota/2, o.Quota-o.cost) {
		v.still = 0
	}
	v.counts++
	if !o.refused {
		v.served++
		v.still++
	}
	if o.Quota != last.Quota {
		v.formerQuota = last.Quota
	}
	switch {
	case o.now >= v.from.Reset || o.Quota != last.Quota:
		v.from = gate.StateAtSend{Remaining: o.Remaining, Asked: o.sent, Reset: o.end.early}
		v.fromTick, v.calls, v.lowest = o.tick, 0, o.Remaining
	case r.Served() && r.Sent.Tick > v.fromTick:
		v.calls, v.lowest = v.calls+1, min(v.lowest, o.Remaining)
	}
}

// SuspectStuck has m test a count that is spent though nothing has been seen to spend it,
// unless the wait for it is short.
func (m *Meter) SuspectStuck() {
	if l := &m.stated; l.Remaining == 0 && (!l.HasReset || l.Reset > gate.LongestGuess) {
		m.movement.still = max(m.movement.still, stillReplies)
	}
}

// whileStuck lets one more request be in flight beyond the count for each reply that has left it unmoved.
func (m *Meter) whileStuck(c *gate.Charge) gate.Verdict {
	if m.inFlight+c.Amount <= m.stated.Remaining+float64(m.movement.still-stillReplies+1)*c.Amount+gate.Epsilon {
		return gate.Verdict{}
	}
	return gate.HoldUntil(gate.Guess, m.lastSend.Add(gate.ProbeGap), gate.ReasonProbe)
}

// Evidence is what a reply's count shows of whether its call spends a [Meter]'s count.
type Evidence int

// The values of [Evidence].
const (
	// Inconclusive shows nothing.
	Inconclusive Evidence = iota

	// Follows is a count that goes on from the one before, as if both calls spent it.
	Follows

	// Renewed is a count that is high again, as it may be by now.
	Renewed

	// Surprising is a count that is possible, but not what the one before led m to expect.
	Surprising

	// Impossible is a count that cannot be m's own.
	Impossible
)

// Compare weighs a reply that has a count, and is yet to be settled. c is nil if m was not charged for it.
func (m *Meter) Compare(c *gate.Charge, r *gate.Reply) Evidence {
	l, before := r.Limit, m.stateAt(r.Sent)
	before.Granted -= m.charge(r.Demand).Amount
	if c != nil {
		before = c.AtSend
	}
	low := func(remaining float64) bool { return remaining <= m.quota/2 }
	short := l.Unit == gate.UnitRequests && m.others == nil && m.shortfall(l.Remaining, &before) > 0
	switch {
	case l.Quota != m.stated.Quota:
		if l.Quota == m.movement.formerQuota && before.Asked == m.asked {
			return Impossible // a plan does not change back and forth
		}
		return Renewed
	case m.exceeds(r, &before, l.Remaining, 0), m.fallsTooSlowly(r):
		return Impossible
	case before.Asked == 0:
		return Inconclusive
	case low(l.Remaining) && low(before.Remaining) && (r.Refused || l.Remaining != before.Remaining),
		l.Remaining < before.Remaining && !short && !r.Refused:
		return Follows
	case short || r.Refused:
		return Surprising
	case low(l.Remaining) || r.Outcome != gate.Served:
		return Inconclusive
	case r.At.Time < before.Reset && m.outlook.rate == 0:
		return Surprising // the call was served, and the count did not fall
	}
	return Renewed
}

// fallsTooSlowly reports whether more calls have been served, r's included, than the count has fallen by.
func (m *Meter) fallsTooSlowly(r *gate.Reply) bool {
	v := &m.movement
	return r.Limit.Unit == gate.UnitRequests && r.Limit.Cost == 0 && r.Served() && r.Sent.Tick > v.fromTick &&
		m.exceeds(r, &v.from, min(v.lowest, r.Limit.Remaining), v.calls+1)
}

// exceeds reports whether remaining is more than any limiter could have left, so many
// calls after an earlier count whose reset has not come. Of 100 a minute, 90 is too
// many a second after a count of 10.
func (m *Meter) exceeds(r *gate.Reply, earlier *gate.StateAtSend, remaining, calls float64) bool {
	l, slack := r.Limit, 1.0 // a whole count hides a fraction of a unit
	if l.Refill != gate.RefillAtReset {
		period := max(l.Window, m.reset.longest-precision(l), earlier.Reset.Sub(earlier.Asked), time.Second)
		slack += m.quota * r.At.Time.Sub(earlier.Asked).Seconds() / period.Seconds()
	}
	if l.Unit != gate.UnitRequests {
		slack += m.quota / 2 // estimates are given back
	}
	sameWindow := r.At.Time < earlier.Reset && !m.stopwatch.mayHaveEnded(r.Sent.Time)
	return sameWindow && remaining >= earlier.Remaining-calls+slack
}
