// Package declared has the limits that come with no count, so that the pacer must
// keep one: the caller's rules, and the policies that replies state.
package declared

import (
	"cmp"
	"math"
	"time"

	"github.com/ratepace/ratepace/pacer/internal/gate"
)

// A Quota is a [gate.Gate] for a quota and a window. The server's algorithm is
// unknown, so it allows a burst, but never more than the quota in any window.
type Quota struct {
	standing   gate.Standing
	correction gate.Correction
	lastSend   gate.Time

	spent gate.Log // by when each amount stops counting

	// forgettings is how often the logs have been emptied.
	forgettings float64

	// A fault may or may not have been counted, so its charge is a guess, and
	// lasts no longer than a guess may.
	faults gate.Log

	// unsettled is the estimates of the requests whose replies have not ended.
	unsettled float64

	// ResetAt, if set, is a time when the whole quota came back, as it does each window after.
	ResetAt gate.Time

	evenUntil gate.Time // see Drain
}

// logParts is how finely a Quota's logs divide a window.
const logParts = 256

// NewQuota returns the gate that l's Quota, Window and Unit describe.
func NewQuota(l gate.Limit, source gate.Source) *Quota {
	return &Quota{standing: gate.Standing{Limit: l, Source: source}}
}

// Period is the length of the window.
func (q *Quota) Period() time.Duration { return q.standing.Window }

// Resize sets the quota, unless that is zero. What has been spent still counts.
func (q *Quota) Resize(quota float64) { q.standing.Quota = cmp.Or(quota, q.standing.Quota) }

// onlyARate reports whether the server states how fast a bucket refills, but not its size.
// Nothing is then held until a refusal shows the bucket to be empty.
func (q *Quota) onlyARate() bool {
	return q.standing.Refill == gate.RefillContinuous && q.standing.Source == gate.SourceReported
}

// cycle is how long a request counts for: a window, and a margin for arriving late.
func (q *Quota) cycle(rtt *gate.Latency) time.Duration {
	// Most of a slow reply's unevenness is the server's work, which comes after
	// the request is counted, so the margin stops at what a network can cause.
	const network = 125 * time.Millisecond
	return q.Period() + rtt.Unevenness(max(q.Period()/60, network))
}

// expiry is when a request stops counting.
func (q *Quota) expiry(sent gate.Time, rtt *gate.Latency) gate.Time {
	if q.ResetAt == 0 {
		return sent.Add(q.cycle(rtt))
	}
	return q.ResetAt.Add(sent.Sub(q.ResetAt).Truncate(q.Period()) + q.Period())
}

// price works out what d would cost. With no count to fall back on, an estimate
// is lowered only as far as replies leave little doubt.
func (q *Quota) price(d *gate.Demand) gate.Charge {
	c := d.Price(q.standing.Unit)
	if f := q.correction.Factor(); c.Estimated {
		c.Amount *= min(f*(1+q.correction.Margin()), max(f, 1))
	}
	c.Amount = min(c.Amount, q.standing.Quota)
	return c
}

// Cost returns what d would take, and how much must be left for it to go.
func (q *Quota) Cost(d *gate.Demand) (cost, need float64) {
	cost = q.price(d).Amount
	return cost, min(cost+d.Reserve*q.standing.Quota, q.standing.Quota)
}

// Left is what may still be spent.
func (q *Quota) Left(now gate.Time) float64 {
	q.spent.DropBefore(now + 1) // what expires now has expired
	q.faults.DropBefore(now + 1)
	return q.standing.Quota - q.spent.Total()
}

// Check implements [gate.Gate].
func (q *Quota) Check(d *gate.Demand, now gate.Time) (v gate.Verdict) {
	cost, need := q.Cost(d)
	if cost == 0 {
		return v
	}
	left := q.Left(now)
	if short := need - left; short > gate.Epsilon && !q.onlyARate() {
		firmness, reason, fits := gate.Firm, gate.ReasonEmpty, q.spent.TimeOfFirst(short)
		if q.standing.Source == gate.SourceLearned && now > q.evenUntil && fits.Sub(now) > d.Patience {
			firmness = gate.Guess // the server has not said of late that this is its quota
		} else if q.unsettled > gate.Epsilon && short < q.unsettled+cost {
			firmness = gate.Pending // a reply may show that they, and so this one, cost less
		}
		if left >= cost {
			reason = gate.ReasonReserved
		}
		v.Add(firmness, fits, reason)
	}
	v.Add(gate.Guess, q.faults.TimeOfFirst(need-left+q.faults.Total()), gate.ReasonEmpty)
	if gap := q.Gap(d, now); now < q.evenUntil {
		v.Add(gate.Guess, q.lastSend.Add(gap), gate.ReasonSpacing)
	} else if gap > 0 {
		v.Add(gate.Spacing, q.lastSend.Add(gap), gate.ReasonSpacing)
	}
	return v
}

// Gap is how long the quota takes to grant what d is likely to cost, or zero if d need not be spaced.
func (q *Quota) Gap(d *gate.Demand, now gate.Time) time.Duration {
	if d.Strategy != gate.Even && now >= q.evenUntil {
		return 0
	}
	c := q.price(d)
	if c.Estimated {
		c.Amount = min(c.Nominal*q.correction.Factor(), c.Amount)
	}
	return gate.Seconds(q.cycle(d.RoundTrip).Seconds() * c.Amount / q.standing.Quota)
}

// Take implements [gate.Gate].
func (q *Quota) Take(d *gate.Demand, now gate.Moment) gate.Charge { return q.Book(d, now, now.Time) }

// Book is Take for a request that will be sent at the given slot.
func (q *Quota) Book(d *gate.Demand, now gate.Moment, slot gate.Time) gate.Charge {
	c := q.price(d)
	q.spent.DropBefore(now.Time)
	q.lastSend = max(q.lastSend, slot)
	if q.onlyARate() && now.Time < q.evenUntil {
		q.Drain(now.Time) // the bucket stays empty for as long as it is used at its rate
	}
	if c.Estimated {
		q.unsettled += c.Amount
	}
	// The charge keeps what it takes to find its entry again, and when that expires.
	c.Serial, c.AtSend.Reset = q.forgettings, q.expiry(slot, d.RoundTrip)
	q.Enter(gate.Entry{Amount: c.Amount, At: c.AtSend.Reset})
	return c
}

// takeBack takes a charge out of the log, and reports whether it still counted.
func (q *Quota) takeBack(c *gate.Charge) bool {
	return c.Serial == q.forgettings && q.spent.Remove(gate.Entry{Amount: c.Amount, At: c.AtSend.Reset})
}

// Settle implements [gate.Gate].
func (q *Quota) Settle(c *gate.Charge, r *gate.Reply) {
	now := r.At.Time
	if l := r.Limit; l != nil && l.Window > 0 {
		q.standing.Limit, q.standing.Updated = *l, now
	}
	// An error may count as a request, but did none of the work that an estimate is for.
	if unused := c.Estimated && r.Outcome == gate.Rejected; !r.Refused && !r.Costless() && !r.Faulted() && !unused {
		// It has arrived by now, which may be sooner than its expiry allowed for.
		if expiry := now.Add(q.Period()); r.Outcome != gate.Lost && expiry < c.AtSend.Reset && q.takeBack(c) {
			c.AtSend.Reset = expiry
			q.Enter(gate.Entry{Amount: c.Amount, At: expiry})
		}
		return
	}
	q.takeBack(c)
	if c.Estimated {
		q.unsettled, c.Estimated = q.unsettled-c.Amount, false
	} else if r.Faulted() {
		q.faults.Add(gate.Entry{Amount: c.Amount, At: now.Add(min(q.Period(), gate.LongestGuess))}, q.Period(), logParts)
	}
	if r.Refused && q.standing.Source != gate.SourceDeclared {
		q.Drain(now)
	}
}

// Finish implements [gate.Finisher]. An estimate that the reply does not correct becomes firm.
func (q *Quota) Finish(c *gate.Charge, used map[string]float64, now gate.Time) {
	q.unsettled -= c.Amount
	if actual, ok := used[q.standing.Unit]; ok && gate.Valid(actual) {
		q.correction.Observe(c.Nominal, actual)
		if q.takeBack(c) {
			q.Enter(gate.Entry{Amount: actual, At: c.AtSend.Reset})
		}
		q.standing.Updated = now
	}
}

// Drain notes that the server has found the quota spent. The log did not see that
// spending, so for a while it is taken to return evenly.
func (q *Quota) Drain(now gate.Time) {
	const longest = 4 * time.Minute
	q.evenUntil = now.Add(min(2*q.Period(), longest))
}

// Covers implements [gate.Quota].
func (q *Quota) Covers(d *gate.Demand, n int) bool {
	cost, need := q.Cost(d)
	return cost*float64(n-1)+need <= q.standing.Quota-q.spent.Total()+gate.Epsilon
}

// Share implements [gate.Quota].
func (q *Quota) Share(d *gate.Demand) float64 { return q.price(d).Amount / q.standing.Quota }

// Standing implements [gate.Describer]. Its Reset is when the oldest spending returns.
func (q *Quota) Standing(now gate.Time) (gate.Standing, bool) {
	s := q.standing
	s.Remaining, s.HasRemaining = math.Floor(max(q.Left(now), 0)+gate.Epsilon), true
	s.Reset, s.HasReset, s.Cost = 0, len(q.Entries()) > 0, 0
	if s.HasReset {
		s.Reset = q.Entries()[0].At.Sub(now)
	}
	return s, true
}

// Estimate implements [gate.Describer].
func (q *Quota) Estimate(j gate.Job, now gate.Time) float64 {
	cost, need := q.Cost(j.Demand)
	if cost == 0 {
		return 0
	}
	each := max(math.Floor(q.standing.Quota*(1-j.Reserve)/cost+gate.Epsilon), 1)
	cycle := q.cycle(j.RoundTrip).Seconds()
	if j.Strategy == gate.Even || now < q.evenUntil {
		return j.AtRate(each / cycle)
	}
	// Each request takes the place of one that was sent a whole number of cycles before.
	cycles := math.Ceil(j.N/each) - 1
	rest := j.N - cycles*each
	free := q.spent.TimeOfFirst((rest-1)*cost + need - q.Left(now))
	return cycles*cycle + max(max(free, now).Sub(now).Seconds(), j.Start+(rest-1)/j.Top)
}

// Spend enters an amount that was spent elsewhere, by the given time.
func (q *Quota) Spend(amount float64, by gate.Time, rtt *gate.Latency) {
	q.Enter(gate.Entry{Amount: amount, At: q.expiry(by, rtt)})
	q.lastSend = max(q.lastSend, by)
}

// Enter enters an amount that counts until its time.
func (q *Quota) Enter(e gate.Entry) { q.spent.Add(e, q.Period(), logParts) }

// Entries lists what still counts, in the order in which it stops.
func (q *Quota) Entries() []gate.Entry { return q.spent.Entries() }

// Refund takes an amount that is known to have come back off the oldest spending.
func (q *Quota) Refund(amount float64) {
	if entries := q.Entries(); len(entries) > 0 {
		q.spent.Remove(gate.Entry{Amount: amount, At: entries[0].At})
	}
}
