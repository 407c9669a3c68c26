package pacer

import (
	"cmp"
	"time"
)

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
	if !m.counted {
		v.guide.extend(hold{m.lastSend.Add(seconds(c.amount / m.refill.rate)), ReasonSpacing, m})
	} else if short <= epsilon || m.refill.rate > 0 || m.share.lean > 0 {
		v.courtesy.extend(hold{m.spacedAt(c.amount, r.Backlog, strategy, rtt, now), ReasonSpacing, m})
	}
}

// judgeEmpty works out when a request may go that the count falls short of.
func (m *meter) judgeEmpty(v *verdict, c charge, short float64, rtt latency, now time.Time) {
	// Replies still to come can only help if the count errs on the low side.
	firm := &v.firm
	if m.inFlight > 0 && (m.suspect > 0 || !c.exact || m.refill.kind != atReset) {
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

	// What is only inferred is no reason to fail a call.
	resume := m.reset.resume
	v.courtesy.extend(hold{resume.Add(m.afterReset(c.amount)), ReasonEmpty, m})
	if m.guessing() {
		firm, resume = &v.pending, earlier(resume, m.heard.time.Add(probeGap))
	}
	if resume.After(now) {
		firm.extend(hold{resume, ReasonEmpty, m})
		return
	}

	m.judgeProbe(v, c, rtt)
}

// judgeProbe works out when a request may go to find out what remains, now
// that the count is spent and its reset has passed.
func (m *meter) judgeProbe(v *verdict, c charge, rtt latency) {
	// What went unanswered near the reset may have fallen in the new window. A
	// fleet's requests all go unanswered, but their senders would have said.
	since := m.reset.firstEarly
	if m.fleet.joined {
		since = m.reset.resume
	}
	unanswered := m.unansweredSince(since)
	if unanswered > 0 && m.silent < maxSilence && m.reset.latest.Sub(m.reset.firstEarly) >= m.period() {
		// It may also hide a rise, and with it that the last replies were from a later window.
		v.pending.extend(hold{m.reset.latest, ReasonProbe, m})
	}
	switch {
	case unanswered == 0:
	case m.silent >= maxSilence:
		// Replies no longer mention the limit. Open up gradually, to one quota at a time.
		if m.inFlight > 0 && m.inFlight+c.amount > min(float64(m.silent)*c.amount, m.quota) {
			v.pending.extend(hold{m.lastSend.Add(probeGap), ReasonProbe, m})
		}
	case m.stated.Quota == 0:
		v.pending.extend(hold{m.lastSend.Add(probeGap), ReasonProbe, m})
	case unanswered+c.amount <= m.quota:
		v.pending.extend(hold{m.lastSend.Add(max(probeGap, m.timeFor(c.amount))), ReasonProbe, m})
	default:
		// They might all arrive in one window, so let that window pass.
		v.pending.extend(hold{m.lastSend.Add(rtt.transit() + m.period()), ReasonProbe, m})
	}
}

// spacedAt returns when the strategy would send a request that costs amount.
func (m *meter) spacedAt(amount float64, backlog int, strategy Strategy, rtt latency, now time.Time) time.Time {
	if m.share.shared() {
		return m.sharedAt(amount, backlog, strategy, rtt, now)
	}
	if m.wantsScout(amount, backlog) {
		return m.reset.resume.Add(-time.Second)
	}
	// Emptying the count in a burst would hide when it comes back.
	unsure := m.refill.kind == suspected || m.guessing() && m.reset.guess == 0 && m.stated.Refill != RefillContinuous
	if strategy == Eager && unsure {
		strategy = Balanced
	}
	if !strategy.spreads(m.available(), m.quota, float64(backlog)*amount) {
		return time.Time{}
	}
	return m.lastSend.Add(m.gap(amount, m.available(), strategy, rtt, now))
}

// spreads reports whether s spaces requests, given what is left of the quota
// and what the caller's backlog would take of it.
func (s Strategy) spreads(left, quota, backlog float64) bool {
	if s == Balanced {
		return left <= quota/2 && (backlog == 0 || backlog > left+epsilon)
	}
	return s == Even
}

// wantsScout reports whether to keep the last request of a window until the
// reset as stated. In a window of a second or two, the second allowed for
// rounding costs more than one request does, and that request, being within
// the count, can look for the next window at no risk.
func (m *meter) wantsScout(amount float64, backlog int) bool {
	short := m.reset.rolled && m.key.window == 0 && m.stated.Precision == 0 && m.period() <= briefWindow
	last := m.available() < 2*amount && backlog != 1
	return short && last && m.refill.rate == 0 && m.timeFor(amount) <= time.Second/4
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

	switch {
	case m.refill.rate > 0:
		if m.refill.kind == bucket && strategy == Even {
			horizon = max(horizon, m.fillTime()) // a full bucket's reset is about now
		}
		// Taking each unit the moment it appears would shut out any other user
		// of the key, unnoticed, so one is left standing.
		spare := usable - min(step, m.quota/4)
		if m.refill.kind == bucket && m.scale.samples > 0 {
			spare -= m.quota / 8 // and more, for the odd call that is far above its estimate
		}
		return seconds(step / max(m.refill.rate+spare/max(horizon, time.Second).Seconds(), m.refill.rate*0.75))
	case !aim.After(now) && strategy == Even:
		// At just the policy's rate a bucket would stay full, and so unrecognised.
		return seconds(0.75 * m.fillTime().Seconds() * step / m.quota)
	case !aim.After(now):
		return 0
	}
	gap := seconds(horizon.Seconds() * step / (usable + step))
	if m.refill.kind == suspected && !m.share.shared() {
		gap = min(gap, m.timeFor(2.5*step)) // just long enough for a rise to show
	}
	return gap
}

// fillTime is the least time that the whole quota may take to come back, where
// period is the most.
func (m *meter) fillTime() time.Duration {
	l := m.stated
	if m.key.window > 0 || !l.HasReset {
		return m.period()
	}
	slack := 2 * cmp.Or(l.Precision, time.Second)
	if m.refill.kind != bucket {
		return max(m.reset.longest-slack/2, time.Second)
	}
	return max(seconds((l.Reset-slack).Seconds()*m.quota/max(m.quota-l.Remaining, 1)), time.Second)
}

// latency summarises the round trips of a scope.
type latency struct {
	smooth  time.Duration
	slowest time.Duration // fades slowly
	fastest time.Duration
}

func (l *latency) observe(rtt time.Duration) {
	if l.smooth == 0 {
		l.smooth, l.fastest = rtt, rtt
	}
	l.smooth += (rtt - l.smooth) / 8
	l.fastest = min(rtt, l.fastest)
	l.slowest = max(rtt, l.slowest-l.slowest/256)
}

// jitter is how much closer together two requests may arrive than they were sent.
func (l latency) jitter() time.Duration {
	const unseen = 250 * time.Millisecond // a few round trips do not show the whole range
	return min(l.slowest, l.slowest-l.fastest+unseen)
}

// transit is how long after it was sent a request has surely reached the server.
func (l latency) transit() time.Duration { return time.Second + 4*l.slowest }
