package reported

import (
	"cmp"
	"math"
	"time"

	"github.com/ratepace/ratepace/pacer/internal/gate"
)

// This file is how a Meter spaces the requests that its count covers.

// presumedQuota, in requests, sizes the tail of a limit that states no quota and has not been seen whole.
const presumedQuota = 100

// forecast describes m to requests that each lower the count by step, and may spend usable.
func (m *Meter) forecast(step, usable float64, d *gate.Demand) forecast {
	reserved := d.Reserve * m.quota
	f := forecast{
		strategy: d.Strategy, left: (usable - reserved) / step, quota: max((m.quota-reserved)/step, 1),
		patience: d.Patience.Seconds(), longest: maxGap.Seconds(), resume: m.reset.resume.Sub(m.lastSend).Seconds(),
		rate: m.outlook.rate / step, bucket: m.outlook.resetMeansFull,
	}
	f.tail = f.quota * tailShare
	if m.stated.Quota == 0 && !m.reset.rolled {
		f.tail = max(f.tail, presumedQuota*tailShare)
	}
	if d.Strategy == gate.Even {
		f.longest = math.Inf(1)
	}
	return f
}

// addTimes adds the times that a gap is worked out from.
func (m *Meter) addTimes(f *forecast, d *gate.Demand, now gate.Time) *forecast {
	// Requests should arrive, not just leave, before the window ends.
	aim := m.reset.span.early.Add(-d.RoundTrip.Slowest())
	if !m.stated.HasReset {
		aim = m.reset.resume
	}
	if aim > now || f.rate > 0 {
		f.aim = aim.Sub(m.lastSend).Seconds()
	}
	f.period, f.fill = m.Period().Seconds(), m.fillTime().Seconds()

	// Taking each unit the moment it appears would shut out any other user of
	// the key, unnoticed, so one is left standing in a bucket.
	if f.bucket {
		f.spare = min(1, f.quota/4)
	}
	if m.stopwatch.proved && m.stopwatch.timing() {
		f.longest = min(f.longest, f.period/f.quota) // a rate that rests on rounded resets is far lower
	}
	if o := &m.outlook; o.longestGap > 0 && !m.share.shared() {
		f.longest = min(f.longest, o.longestGap.Seconds())
	}
	return f
}

// fillTime is the least time that the whole quota may take to come back, where Period is the most.
func (m *Meter) fillTime() time.Duration {
	if l := &m.stated; l.Window == 0 && l.HasReset {
		return max(m.reset.longest-precision(l), time.Second)
	}
	return m.Period()
}

// spacedAt returns when the strategy would send a request that costs amount.
func (m *Meter) spacedAt(amount float64, d *gate.Demand, now gate.Time) gate.Time {
	if m.share.shared() {
		return m.spacedAmongOthers(amount, d, now)
	}
	step := amount
	if l := &m.stated; l.Cost > 0 && l.Quota > 0 && missing(l) > 0 {
		step *= min(missing(l)/l.Cost, 1) // it must be there, but the rest is given back
	}
	f := m.forecast(step, m.available(), d)
	if o := &m.outlook; o.tail > 0 && f.strategy != gate.Even {
		// Emptying the count in a burst would hide when it comes back.
		f.strategy, f.tail, f.resume = gate.Balanced, max(f.tail, o.tail), min(f.resume, nearReset.Seconds())
	}
	if !f.spreads(d.Coming, d.Complete) {
		return 0
	}
	return m.unlessEnding(m.lastSend.Add(gate.Seconds(m.addTimes(&f, d, now).gap())), &f, d)
}

// unlessEnding cuts spacing short for a batch that fits, once it is visibly ending.
func (m *Meter) unlessEnding(spaced gate.Time, f *forecast, d *gate.Demand) gate.Time {
	if f.strategy == gate.Even || f.spreads(d.Coming*m.others.weight(), true) {
		return spaced
	}
	return min(spaced, d.Run.EndsAt(f.tail))
}

// holdLast keeps back the last request of a short window, while more calls may come.
// The count covers that request, so it can look for the next window at no risk.
func (m *Meter) holdLast(v *gate.Verdict, amount float64, d *gate.Demand) {
	last := m.available() < 2*amount && (d.Coming > 1 || m.reset.rolled && !d.Complete)
	if !last || m.share.shared() || m.outlook.slides || m.trustsHistory() {
		return
	}
	firmness := gate.Spacing
	if d.Outnumbered {
		firmness = gate.Pending // or deadlines would cut every trial short
	}
	v.Add(firmness, m.stopwatch.trialEnds(m.quota/amount, d.RoundTrip), gate.ReasonSpacing)
}

// spacedAmongOthers is [Meter.spacedAt] for a limit that others spend too.
func (m *Meter) spacedAmongOthers(amount float64, d *gate.Demand, now gate.Time) gate.Time {
	step := amount * m.share.weight()
	usable := min(m.available(), m.stated.Remaining) - m.share.headroom(amount, m.inFlight, m.quota)
	f := m.forecast(step, usable, d)
	// Only this client's own replies show it what the others spend, so it needs a
	// few of them to land on zero and not beyond. That goes for Eager too.
	const sharedTail = 7
	f.tail = max(f.tail, min(sharedTail, f.quota/2))
	if f.strategy == gate.Eager {
		f.strategy = gate.Balanced
	}
	if m.share.ranOut && m.Period() <= gate.LongestGuess {
		// Together they want more than there is, so spreading costs nothing, and a burst would shut the others out.
		f.tail = f.quota
	}
	if !f.spreads(d.Coming, d.Complete) && f.left >= min(sharedTail, f.quota/2) || d.Complete && d.Coming <= f.left {
		return 0
	}
	gap, steady := gate.Seconds(m.addTimes(&f, d, now).gap()), gate.Seconds(m.steadyGap(amount))
	if usable >= amount { // else going sooner would likely be refused
		steady = min(steady, gate.Seconds(f.longest))
	}
	switch {
	case m.outlook.gradual():
		gap = steady
	case usable >= amount && m.stated.Refill == gate.RefillAtReset:
	case usable >= amount:
		gap = max(gap, steady)
	default: // the rest may be gone already
		gap = min(max(steady, m.reset.resume.Add(m.afterReset(amount)).Sub(m.lastSend)), gate.LongestGuess)
	}
	return m.unlessEnding(m.lastSend.Add(gap), &f, d)
}

// steadyGap is the seconds between requests at this client's share of the
// policy's rate. Every sharer slows as the count falls and speeds up as it
// rises, so that a count that refills settles at a level safely above zero.
func (m *Meter) steadyGap(amount float64) float64 {
	const slowest, fastest = 0.2, 2 // times that share
	target := m.share.headroom(amount, m.inFlight, m.quota)
	if m.outlook.resetMeansFull {
		target = max(target, m.quota/4) // which costs a bucket nothing
	}
	target = min(target, m.quota/2)
	speed := (min(m.stated.Remaining, m.available()) + amount) / (target + amount)
	return min(m.timeFor(amount).Seconds()*m.share.weight()/min(max(speed, slowest), fastest), m.Period().Seconds())
}

// Estimate implements [gate.Describer].
func (m *Meter) Estimate(j gate.Job, now gate.Time) float64 {
	m.advance(now)
	step := min(m.charge(j.Demand).Amount*m.share.weight(), m.quota)
	if step <= 0 || m.movement.stuck() {
		return 0
	}
	f := m.forecast(step, max(m.available(), 0), j.Demand)
	m.addTimes(&f, j.Demand, m.lastSend)
	idle := now.Sub(m.lastSend).Seconds()
	f.aim, f.resume, f.period = f.aim-idle, f.resume-idle, m.likelyPeriod().Seconds()

	// Resets that have all suited a bucket are far likelier to be one's than a window's that
	// happens to end just then. That is good enough for an estimate, though not to spend on.
	if l := &m.stated; f.rate == 0 && l.HasReset && l.Refill != gate.RefillAtReset && m.classifier.mayBeBucket(l) && missing(l) <= max(step, m.quota/4) {
		f.period = cmp.Or(l.Window.Seconds(), max(l.Reset.Seconds()*l.Quota/max(missing(l), 1), 1))
		f.bucket, f.rate = true, f.quota/f.period
	}
	if !f.bucket {
		f.rate, f.left, f.quota = 0, math.Floor(f.left+gate.Epsilon), math.Floor(f.quota+gate.Epsilon)
	}
	return f.finish(j)
}

// likelyPeriod is Period, except that the part of a first window seen so far is
// taken to belong to a window of a usual length.
func (m *Meter) likelyPeriod() time.Duration {
	period := m.Period()
	switch {
	case m.periodIsExact() || !m.stated.HasReset || m.outlook.resetMeansFull:
		return period
	case m.reset.rolled:
		return period + time.Second/2 // the first reply of a window comes a little after it opens
	}
	for _, usual := range []time.Duration{time.Minute, 15 * time.Minute, time.Hour, 24 * time.Hour} {
		if period <= usual+time.Second {
			return usual
		}
	}
	return period
}
