package pacer

import (
	"cmp"
	"math"
	"time"
)

// The units that the pacer treats specially.
const (
	unitRequests   = "requests"
	unitBytes      = "content-bytes"
	unitConcurrent = "concurrent-requests"
)

// A meterKey identifies a limit within a scope.
type meterKey struct {
	model, name, unit, partition string
	window                       time.Duration
	quota                        float64
	narrow                       bool
}

func keyOf(l Limit, model string) meterKey {
	return meterKey{model: model, name: l.Name, unit: l.Unit, partition: l.Partition, window: l.Window, quota: l.Quota, narrow: l.Narrow}
}

// A meter is this client's picture of one limit. Its methods take the time as
// an argument and do no I/O.
type meter struct {
	key      meterKey
	quota    float64 // as reported, else the most seen
	stated   Limit   // the latest report
	counted  bool    // false: a policy without counters
	heard    moment  // the latest report
	silent   int     // replies since the reset that said nothing of this limit
	returned tick    // when it was last mentioned after being left out
	shy      bool    // it binds even when replies leave it out

	// Some servers report the count before the request's own cost. One that has
	// reported a whole quota on a success, and then refuses, is taken for such.
	sawWhole, lags bool

	count
	asOf   time.Time // when left was last brought up to date
	reset  reset
	refill refill
	share  share
	scale  scale

	lastSend    time.Time
	pausedUntil time.Time
	open, room  int // for a concurrency limit: requests open, and how many may be

	claimed claim // see scope.step
	fleet   account
}

// A charge is what one request took from one meter.
type charge struct {
	meter   *meter
	nominal float64 // the cost before correction
	amount  float64
	exact   bool

	// What was known at the time of sending, to judge the reply by.
	ceiling   float64   // left plus spent
	remaining float64   // the latest count
	early     time.Time // and the early end of its reset
	prevSend  time.Time
	taken     float64 // the fleet's total, this request included
}

func (m *meter) name() string { return cmp.Or(m.key.name, m.key.unit) }

func (m *meter) concurrent() bool { return m.key.unit == unitConcurrent }

// period is the length of the limit's window, as well as it is known.
func (m *meter) period() time.Duration {
	switch {
	case m.key.window > 0:
		return m.key.window
	case m.refill.kind == bucket && m.refill.rate > 0:
		return seconds(m.quota / m.refill.rate)
	case m.reset.reported:
		return max(m.reset.longest, time.Second)
	case m.stated.Refill == RefillContinuous:
		return max(m.reset.guess, time.Second) // something will have come back by then
	}
	return cmp.Or(m.reset.guess, presumedWindow)
}

// guessing reports whether the replies give neither a reset nor a window.
func (m *meter) guessing() bool { return !m.reset.reported && m.key.window == 0 }

// timeFor is how long the policy takes to grant amount.
func (m *meter) timeFor(amount float64) time.Duration {
	return seconds(m.period().Seconds() * amount / max(m.quota, amount))
}

// price works out what r would cost.
func (m *meter) price(r *Request) charge {
	c := charge{meter: m, nominal: 1, exact: m.key.unit == unitRequests && !m.scale.reported}
	if cost, ok := r.Cost[m.key.unit]; ok && valid(cost) {
		c.nominal, c.exact = cost, true
	} else if cost, ok := r.Estimates[m.key.unit]; ok && valid(cost) {
		c.nominal, c.exact = cost, false
	} else if m.key.unit == unitBytes && r.Size >= 0 {
		c.nominal, c.exact = float64(r.Size), true
	}
	c.amount = c.nominal
	if !c.exact {
		c.amount *= m.scale.factor()
	}
	return c
}

// oversized reports whether c could never fit.
func (m *meter) oversized(c charge) bool { return m.stated.Quota > 0 && c.amount > m.quota }

// advance brings left up to date.
func (m *meter) advance(now time.Time) {
	if !now.After(m.asOf) {
		return
	}
	if m.refill.rate > 0 {
		gain := m.refill.rate * max(earlier(now, m.refill.until).Sub(m.asOf).Seconds(), 0)
		// A full bucket gains nothing, and requests in flight may not have reached it.
		m.left = max(m.left, min(m.left+gain, m.quota-m.unansweredSince(now)))
	}
	if len(m.unheard) > 0 {
		m.forgiveExpired(now)
	}
	if m.asOf.Before(m.oldUntil) && !now.Before(m.oldUntil) && m.raise(now) {
		m.reset.loosen(m.heard.tick)
	}
	m.asOf = now
}

// forgiveExpired drops the debts of windows that are over. The counts on record
// never reflected them, so they must no longer raise left.
func (m *meter) forgiveExpired(now time.Time) {
	if t := now.Add(-m.period()); m.unheard[0].arrived.Before(t) {
		m.forgive(t)
		m.all, m.current = m.all[:0], m.current[:0]
	}
}

// take charges a request that is being sent.
func (m *meter) take(r *Request, now time.Time) charge {
	c := m.price(r)
	if m.concurrent() {
		m.open++
		return c
	}
	m.advance(now)
	if m.oversized(c) {
		c.amount = m.quota
	}
	c.ceiling, c.remaining = m.left+m.spent, m.stated.Remaining
	c.early, c.prevSend, c.taken = m.reset.lastEarly, m.lastSend, m.fleet.taken
	if !m.counted {
		c.ceiling = math.Inf(-1)
	}
	m.spend(c.amount)
	m.inFlight += c.amount
	m.lastSend = later(m.lastSend, now)
	return c
}

// adopt charges a request that was sent before it was known to draw on m.
func (m *meter) adopt(r *Request, sent time.Time) charge {
	c := m.take(r, sent)
	c.ceiling, c.early = math.Inf(-1), time.Time{}
	return c
}

// refund takes back the charge for a request that cost m nothing.
func (m *meter) refund(c charge) {
	m.land(c.amount)
	m.spend(-c.amount)
}

// lose settles a request whose reply, if there was one, gave no count.
func (m *meter) lose(c charge, arrived time.Time) {
	m.land(c.amount)
	m.owe(c.amount, arrived)
}

// observe settles a request by what its reply said of this limit.
func (m *meter) observe(l Limit, c charge, refused bool, sent, now moment, rtt latency) {
	if m.concurrent() {
		m.observeConcurrency(l, now)
		return
	}
	m.advance(now.time)
	m.silent = 0
	if l.Quota > 0 {
		m.quota = max(l.Quota, l.Remaining)
	} else {
		m.quota = max(m.quota, l.Remaining+min(c.amount, 1))
	}
	m.sawWhole = m.sawWhole || l.HasRemaining && l.Remaining == l.Quota && !refused && c.exact
	if m.lags = m.lags || m.sawWhole && refused; m.lags && !refused {
		l.Remaining = max(l.Remaining-c.amount, 0)
	}
	if l.HasRemaining {
		resume := m.reset.resume
		if m.observeCount(l, c, refused, sent, now); !m.reset.resume.Equal(resume) {
			m.fleet.resumeTaken = c.taken
		}
	} else {
		m.observePolicy(l, c, now.time, rtt)
	}
	m.heard = now
}

func (m *meter) observeConcurrency(l Limit, now moment) {
	m.quota, m.stated, m.heard = max(l.Quota, 1), l, now
	room := l.Quota
	if l.HasRemaining && (room == 0 || l.Remaining+float64(m.open) < room) {
		room = l.Remaining + float64(m.open) // others hold the rest
	}
	m.room = int(min(max(room, 1), math.MaxInt32))
}

// observePolicy paces from the policy alone, once any earlier count has run out.
func (m *meter) observePolicy(l Limit, c charge, now time.Time, rtt latency) {
	if m.counted && now.Before(m.reset.resume) {
		m.lose(c, now)
		return
	}
	m.stated = l
	m.paceByPolicy(c, rtt)
}

// paceByPolicy settles a request, and has m go by its quota and period.
func (m *meter) paceByPolicy(c charge, rtt latency) {
	period := m.period()
	if m.counted || m.heard.tick == 0 {
		m.count = count{left: m.quota - m.inFlight, spent: m.spent, inFlight: m.inFlight}
	}
	m.land(c.amount)
	m.counted = false
	m.refill = refill{kind: bucket, until: never, rate: m.quota / (period + rtt.jitter()).Seconds()}
}

func (m *meter) observeCount(l Limit, c charge, refused bool, sent, now moment) {
	first := !m.counted
	if first {
		m.counted, m.left, m.refill = true, math.Inf(-1), refill{}
	}
	m.land(c.amount)
	if l.Cost > 0 && !refused {
		m.spend(l.Cost - c.amount)
	}
	guessed := m.guessing()
	m.stated.Refill, m.reset.reported = l.Refill, l.HasReset
	end := resetInterval(l, sent.time, now.time, m.period())
	where := nextWindow
	if !first {
		where = m.reset.place(end, sent.tick)
	}

	// Alone, this client would find at least what it left, bar the fraction
	// of a unit that a whole count hides.
	shortfall := math.Floor(c.ceiling - m.spent - l.Remaining + epsilon)
	shortfall = m.fleet.hear(l.Remaining, max(shortfall, 0), where, sent.time)
	if !refused {
		m.learnCost(l, c, shortfall, first)
	}
	if !first && (!refused || !guessed) {
		m.learnShare(l, c, shortfall, refused, sent.time, now.time)
	}

	m.record(l.Remaining, sent, now.tick, where != pastWindow)
	if where == pastWindow {
		m.oldUntil = later(m.oldUntil, end.late)
		m.raise(now.time)
		return
	}
	m.infer(l, c, end, where, first, refused, sent.time, now.time)
	if where == nextWindow {
		m.oldUntil = later(m.oldUntil, m.reset.latest)
		m.current = append(m.current[:0], low{l.Remaining, now.tick})
		m.reset.open(end, now)
	} else {
		m.reset.narrow(end, sent.tick)
	}
	m.reset.longest = max(m.reset.longest, l.Reset)
	m.stated, m.reset.lastEarly = l, end.early

	if shortfall > 0 {
		m.spend(shortfall)
		m.suspect = m.inFlight
	}
	if m.refill.rate == 0 || refused {
		m.lower(l.Remaining)
	}
	if m.raise(now.time) {
		m.reset.loosen(now.tick)
	} else if m.share.shared() {
		m.reset.resume = m.reset.latest // others can hide a refill
	}
	switch {
	case l.HasReset || refused:
	case l.Refill == RefillContinuous || first:
		m.reset.refilled.late = sent.time
	case l.Remaining >= c.remaining && l.Remaining >= m.quota*0.9-c.amount:
		m.reset.sawRefill(interval{later(c.prevSend, m.pausedUntil), now.time})
	}
}

// valid reports whether x is usable as a quota, count or cost.
func valid(x float64) bool { return x >= 0 && x < 1<<63 }
