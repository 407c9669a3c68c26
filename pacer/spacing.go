package pacer

import "time"

// probeGap is the least time between requests sent while a probe is unanswered.
const probeGap = time.Second

// judge adds to v whatever m holds against sending r now.
func (m *meter) judge(v *verdict, r *Request, strategy Strategy, rtt latency, now time.Time) {
	v.firm.extend(hold{m.pausedUntil, ReasonPaused, m})
	if m.concurrent() {
		if m.open >= m.room {
			v.pending.extend(hold{never, ReasonMaxInFlight, m})
		}
		return
	}
	m.advance(now)
	c := m.price(r)
	if c.amount == 0 {
		return
	}
	short := m.need(c) - m.available()
	if short > epsilon {
		m.judgeEmpty(v, c, short, rtt, now)
	}
	if short <= epsilon || m.refill.rate > 0 {
		v.courtesy.extend(hold{m.spacedAt(c.amount, r.Backlog, strategy, rtt, now), ReasonSpacing, m})
	}
}

// judgeEmpty works out when a request may go that the count falls short of.
func (m *meter) judgeEmpty(v *verdict, c charge, short float64, rtt latency, now time.Time) {
	// Replies still to come can only help if the count errs on the low side.
	firm := &v.firm
	if m.inFlight > 0 && (m.suspect > 0 || !c.exact || m.refill.kind != atReset) || now.Before(m.oldUntil) {
		firm = &v.pending
	}
	if now.Before(m.oldUntil) && len(m.current) > 0 && m.current[0].remaining-m.unanswered() >= m.need(c) {
		v.pending.extend(hold{m.oldUntil, ReasonProbe, m})
		return
	}
	if rate := m.refill.rate; rate > 0 && m.need(c) <= m.quota-m.inFlight {
		if at := now.Add(seconds(short / rate)); at.Before(m.refill.until) {
			firm.extend(hold{at, ReasonEmpty, m})
			return
		}
	}

	resume := m.reset.resume.Add(m.afterReset(c.amount))
	if !m.reset.reported && m.key.window == 0 {
		// The reset is a guess, which is no reason to fail a call.
		v.courtesy.extend(hold{resume, ReasonEmpty, m})
		firm, resume = &v.pending, earlier(resume, m.heard.time.Add(probeGap))
	}
	if resume.After(now) {
		firm.extend(hold{resume, ReasonEmpty, m})
		return
	}

	// Nothing is known to remain: one request goes to find out.
	unanswered := m.unansweredSince(m.reset.resume)
	switch {
	case unanswered == 0:
	case unanswered+c.amount <= m.quota:
		v.pending.extend(hold{m.lastSend.Add(max(probeGap, m.timeFor(c.amount))), ReasonProbe, m})
	default:
		// They might all arrive in one window, so let that window pass.
		v.pending.extend(hold{m.lastSend.Add(rtt.transit() + m.period()), ReasonProbe, m})
	}
}

// spacedAt returns when the strategy would send a request that costs amount.
func (m *meter) spacedAt(amount float64, backlog int, strategy Strategy, rtt latency, now time.Time) time.Time {
	if !m.counted {
		return m.lastSend.Add(seconds(amount / m.refill.rate))
	}
	weight := m.share.weight()
	usable := m.available() - m.reserve(amount)
	if m.share.shared() && usable < amount && m.refill.rate == 0 {
		return m.reset.resume // the rest may be gone already
	}
	if !strategy.spreads(usable, m.quota, float64(backlog)*amount*weight) {
		return time.Time{}
	}
	return m.lastSend.Add(m.gap(amount*weight, usable, strategy, rtt, now))
}

// spreads reports whether s spaces requests, given what is left of the quota
// and what the caller's backlog would take of it.
func (s Strategy) spreads(left, quota, backlog float64) bool {
	if s == Balanced {
		return left <= quota/2 && (backlog == 0 || backlog > left+epsilon)
	}
	return s == Even
}

// reserve is what others may have spent by the time a request arrives.
func (m *meter) reserve(amount float64) float64 {
	others := m.share.weight() - 1
	return min(others*(m.inFlight+2*amount), others*m.inFlight+m.quota/4)
}

// gap is the time after the last send that makes usable last until the reset,
// if the count falls by step with each request.
func (m *meter) gap(step, usable float64, strategy Strategy, rtt latency, now time.Time) time.Duration {
	// Requests should arrive, not just leave, before the window ends.
	aim := m.reset.span.early.Add(-rtt.smooth / 2)
	if !m.reset.reported {
		aim = m.reset.resume
	}
	horizon := aim.Sub(m.lastSend)

	if rate := m.refill.rate; rate > 0 {
		if m.refill.kind == bucket && m.share.shared() {
			// Every sharer slows as the level falls, so that it settles at a quarter.
			return seconds(step / (rate * max(4*m.available()/m.quota, 0.25)))
		}
		if m.refill.kind == bucket && strategy == Even {
			horizon = max(horizon, m.period())
		}
		return seconds(step / (rate + max(usable, 0)/max(horizon, time.Second).Seconds()))
	}
	if !aim.After(now) {
		if strategy == Even {
			return m.timeFor(step)
		}
		return 0
	}
	gap := seconds(horizon.Seconds() * step / (usable + step))
	if m.refill.kind == suspected {
		gap = min(gap, m.timeFor(2.5*step)) // just long enough for a rise to show
	}
	return gap
}

// latency summarises the round trips of a scope.
type latency struct {
	smooth  time.Duration
	slowest time.Duration // fades slowly
}

func (l *latency) observe(rtt time.Duration) {
	if l.smooth == 0 {
		l.smooth = rtt
	}
	l.smooth += (rtt - l.smooth) / 8
	l.slowest = max(rtt, l.slowest-l.slowest/256)
}

// transit is how long after it was sent a request has surely reached the server.
func (l latency) transit() time.Duration { return time.Second + 4*l.slowest }
