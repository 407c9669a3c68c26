// Package reported has the limits that replies describe. A [Meter] paces one whose
// replies say how much is left, and is made of four parts:
//
//   - a count, which does the arithmetic and assumes no kind of limiter;
//   - a history, which says how long requests have counted, and so when they will stop;
//   - a refill model, which says when spent quota comes back;
//   - a price, which says what a request takes.
//
// To add a refill model, write a type that implements refill, and give it a case in classifier.choose
// with the evidence that tells it from the others. Other processes take it for fixed, unless
// it also has a [Model], a case in outlook.kind and one in [Meter.Restore].
package reported

import (
	"math"

	"github.com/ratepace/ratepace/pacer/internal/gate"
)

// A Meter is a [gate.Gate] for a limit whose replies say how much is left.
type Meter struct {
	window
	count
	history  history
	price    price
	share    share
	movement movement

	asOf      gate.Time // when the count was last brought up to date
	lastSend  gate.Time
	replyTime gate.Latency // of the calls that were served

	// unsure is set while the count includes requests that may have cost nothing,
	// such as faults and lost replies.
	unsure bool

	others *others // nil unless the meter is being told what others spend
}

// NewMeter returns a Meter for l. It has no count until a Charge is settled with
// one, or it is given a [State].
func NewMeter(l gate.Limit) *Meter {
	m := &Meter{window: window{stated: l, quota: l.Quota}, count: count{left: math.Inf(-1)}}
	m.setModel(new(fixed))
	return m
}

// charge works out what d would cost.
func (m *Meter) charge(d *gate.Demand) gate.Charge { return m.price.of(d, m.stated.Unit) }

// need is how much must be available for c to be sent.
func (m *Meter) need(c *gate.Charge, d *gate.Demand) float64 {
	if m.oversized(c) {
		return m.quota * nearlyWhole
	}
	extra := d.Reserve * m.quota
	if c.Estimated {
		extra += m.price.margin(c, m.inFlight, m.quota)
	}
	return max(c.Amount, min(c.Amount+extra, m.quota))
}

// Covers implements [gate.Quota].
func (m *Meter) Covers(d *gate.Demand, n int) bool {
	return m.charge(d).Amount*float64(n) <= m.available()-d.Reserve*m.quota+gate.Epsilon
}

// Share implements [gate.Quota].
func (m *Meter) Share(d *gate.Demand) float64 {
	return min(m.charge(d).Amount/max(m.quota, gate.Epsilon), 1)
}

// advance brings the count up to date.
func (m *Meter) advance(now gate.Time) {
	if now <= m.asOf {
		return
	}
	gain := m.outlook.rate * max(min(now, m.outlook.until).Sub(m.asOf).Seconds(), 0)
	// A full bucket gains nothing, and requests in flight may not have reached it.
	m.left = max(m.left, min(m.left+gain, m.quota-m.unansweredSince(now)))
	// The counts on record never reflected the debts of windows that are over,
	// so once those are forgiven the counts must no longer raise what is left.
	if m.unheard.DropBefore(now.Add(-m.Period())) {
		m.counts = nil
	}
	m.asOf = now
}

// Check implements [gate.Gate].
func (m *Meter) Check(d *gate.Demand, now gate.Time) (v gate.Verdict) {
	m.advance(now)
	c := m.charge(d)
	if c.Amount == 0 {
		return v
	}
	if m.movement.stuck() {
		return m.whileStuck(&c)
	}
	short := m.need(&c, d) - m.available()
	if short > gate.Epsilon {
		v = m.whileShort(&c, d, short, now)
		v.EndBy(m.fitsBy(&c, d))
	} else {
		m.holdLast(&v, c.Amount, d)
	}
	if short <= gate.Epsilon || m.outlook.rate > 0 || m.share.stagger > 0 {
		v.Add(gate.Spacing, m.spacedAt(c.Amount, d, now), gate.ReasonSpacing)
	}
	return v
}

// Take implements [gate.Gate].
func (m *Meter) Take(d *gate.Demand, now gate.Moment) gate.Charge { return m.Book(d, now, now.Time) }

// Book is Take for a request that will be sent at the given slot.
func (m *Meter) Book(d *gate.Demand, now gate.Moment, slot gate.Time) gate.Charge {
	m.advance(now.Time)
	c := m.charge(d)
	if m.oversized(&c) {
		c.Amount = m.quota
	}
	c.AtSend = m.stateAt(now)
	m.spend(c.Amount)
	c.Serial = m.spent
	m.inFlight += c.Amount
	m.lastSend = max(m.lastSend, slot)
	return c
}

// stateAt returns what m knew when a request was sent. If m has had a reply since,
// as it may when it is charged late, it returns a state that proves nothing.
func (m *Meter) stateAt(sent gate.Moment) gate.StateAtSend {
	if sent.Tick < m.heard.Tick {
		return gate.StateAtSend{Granted: math.Inf(-1)}
	}
	return gate.StateAtSend{
		Granted: m.left + m.spent, Remaining: m.stated.Remaining, Asked: m.asked,
		Answered: m.spent - m.inFlight, Reset: m.reset.lastEarly, PreviousSend: m.lastSend,
	}
}

// Settle implements [gate.Gate].
func (m *Meter) Settle(c *gate.Charge, r *gate.Reply) {
	m.advance(r.At.Time)
	m.land(c.Amount)
	if r.Served() {
		m.replyTime.Observe(r.At.Time.Sub(r.Sent.Time))
	}
	switch {
	case r.Limit != nil && r.Limit.HasRemaining:
		m.observe(c, r)
	case r.Costless():
		m.spend(-c.Amount)
	case r.Outcome == gate.Lost: // it may still be on its way
		m.owe(c.Amount, max(r.At.Time, r.Sent.Time.Add(r.Demand.RoundTrip.Transit())))
		m.unsure = true
	default:
		m.owe(c.Amount, r.At.Time)
		m.unsure = m.unsure || !r.Served()
	}
}

// owe records spending that no count shows, and that had arrived by the given time.
func (m *Meter) owe(amount float64, arrived gate.Time) {
	m.unheard.Add(gate.Entry{Amount: amount, At: arrived}, m.Period(), logParts)
	m.history.Add(gate.Entry{Amount: amount, At: arrived}, m.Period(), logParts)
}

// Finish implements [gate.Finisher]. The count already says what was spent, so
// usage only sharpens the estimates, where it is what the API charges.
func (m *Meter) Finish(c *gate.Charge, used map[string]float64, _ gate.Time) {
	if actual, ok := used[m.stated.Unit]; ok && gate.Valid(actual) && m.price.byUsage {
		m.price.Observe(c.Nominal, actual)
	}
}

// Standing implements [gate.Describer]. After its reset a quota is shown as whole, though
// only a reply can prove that: a caller who looks for room would otherwise never send one.
func (m *Meter) Standing(now gate.Time) (gate.Standing, bool) {
	m.advance(now)
	s, left := gate.Standing{Limit: m.stated, Source: gate.SourceReported, Updated: m.heard.Time}, m.available()
	if now > m.reset.resume && !m.outlook.unmeasured {
		left = max(left, m.quota-m.unansweredSince(m.reset.resume))
	}
	s.Remaining, s.Cost = max(left, 0), 0
	if m.quota >= 1 && m.stated.Remaining == math.Floor(m.stated.Remaining) {
		s.Remaining = math.Floor(s.Remaining + gate.Epsilon)
	}
	s.Reset = max(s.Reset-now.Sub(m.heard.Time), 0)
	return s, true
}
