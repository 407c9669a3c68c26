package reported

import (
	"time"

	"github.com/ratepace/ratepace/pacer/internal/gate"
)

// This file is when a Meter lets a request go that its count falls short of.

const (
	// recheckEvery is how often a spent budget is probed before its reset, in
	// case the plan has changed. No probe goes within recheckSpare of the reset,
	// so an hourly window is never refused for it.
	recheckEvery = time.Hour
	recheckSpare = 10 * time.Minute

	// oneToSpare is a unit, and a margin for the rounding of its time.
	oneToSpare = 1.25

	// maxProbeGap bounds the wait for a probe that is slow or has failed.
	maxProbeGap = 5 * time.Second
)

// presumesWindow reports whether the replies give neither a reset nor a window.
func (w *window) presumesWindow() bool { return !w.stated.HasReset && w.stated.Window == 0 }

// whileShort works out when a request may go that the count is short for.
func (m *Meter) whileShort(c *gate.Charge, d *gate.Demand, short float64, now gate.Time) (v gate.Verdict) {
	need, firmness, reason, o := m.need(c, d), m.firmness(c, d), gate.ReasonEmpty, &m.outlook
	if d.Reserve > 0 && m.available() >= c.Amount {
		reason = gate.ReasonReserved
	}
	if gap, ok := m.blindGap(c, d); ok {
		return gate.HoldUntil(gate.Pending, m.lastSend.Add(gap), gate.ReasonSpacing)
	}
	resume := m.reset.resume
	if o.slides {
		resume = resume.Add(min(m.timeFor(oneToSpare*c.Amount), gate.LongestGuess))
	}
	// The rate is a lower bound, so the reset may come first.
	if at := now.Add(gate.Seconds(short / o.rate)); o.rate > 0 && need <= m.quota-m.inFlight && at < o.until && (at < resume || m.unanswered() > 0) {
		return gate.HoldUntil(firmness, at, reason)
	}
	if m.presumesWindow() {
		// The window is only a guess. The count is the server's word, so it binds for a moment.
		v.Add(o.waitFirmness, resume, reason)
		firmness, resume = max(firmness, gate.Pending), min(resume, m.heard.Time.Add(gate.ProbeGap))
	}
	v.Add(gate.Guess, m.reset.resume.Add(m.afterReset(c.Amount)), reason)
	if resume <= now {
		m.holdForProbe(&v, c, d)
		return v
	}
	// A probe may bring no count, and is then repeated. A request that has been refused keeps its tries for the reset.
	recheck := max(m.heard.Time.Add(recheckEvery), m.lastSend.Add(gate.LongestGuess))
	if d.Resends == 0 && reason == gate.ReasonEmpty && recheck <= now && resume.Sub(now) > recheckSpare {
		return gate.Verdict{}
	}
	v.Add(firmness, resume, reason)
	return v
}

// firmness says what it rests on that the count is short for c.
func (m *Meter) firmness(c *gate.Charge, d *gate.Demand) gate.Firmness {
	said := m.stated.Remaining - m.inFlight - d.Reserve*m.quota
	switch {
	case m.unsure && said >= c.Amount:
		return gate.Guess // the requests that spent it may have cost nothing
	case d.Resends == 0 && !c.Estimated && c.Amount > c.Nominal && said >= c.Nominal && m.available() >= c.Nominal:
		return gate.Guess // the cost was learned, and no refusal of this request has borne it out
	case c.Estimated && m.inFlight == 0 && m.available()-d.Reserve*m.quota >= c.Amount:
		return gate.Guess // only the margin is lacking
	case m.inFlight > 0 && (said >= c.Amount || m.left < 0 || m.suspect > 0 || c.Estimated || m.outlook.gradual()):
		return gate.Pending // replies still to come can help only if the count errs on the low side, or a probe has gone beyond it
	}
	return gate.Firm
}

// holdForProbe holds a request while another finds out what remains, now that
// the count is spent and its reset has passed.
func (m *Meter) holdForProbe(v *gate.Verdict, c *gate.Charge, d *gate.Demand) {
	// What went unanswered near the reset may have fallen in the new window. Others
	// who tell m what they spend also tell it their counts, so of their requests only
	// those since the reset are unaccounted for.
	since := m.reset.firstEarly
	if m.others != nil {
		since = m.reset.resume
	}
	unanswered := m.unansweredSince(since)
	if unanswered == 0 {
		return
	}
	firmness, wait := gate.Guess, d.RoundTrip.Transit()+m.Period() // if they might all arrive in one window, let it pass
	switch {
	case m.stated.Quota == 0:
		wait = gate.ProbeGap
	case unanswered+c.Amount <= m.quota:
		reply := min(m.replyTime.Ample(), m.Period()/4) // worth a short wait, since a log may have room for only one
		wait = min(max(m.timeFor(c.Amount), gate.ProbeGap, reply), max(maxProbeGap, d.RoundTrip.Ample()))
	case m.inFlight+c.Amount > m.quota:
		firmness = gate.Pending
	}
	v.Add(firmness, m.lastSend.Add(wait), gate.ReasonProbe)
}

// afterReset is how long past its reset a limit that others spend too needs to fit amount.
func (m *Meter) afterReset(amount float64) time.Duration {
	return min(m.timeFor(2*m.share.stagger*amount*m.share.weight()), max(m.Period()/4, m.timeFor(oneToSpare*amount)))
}

// blindGap returns the gap for a limit whose replies take longer than its window, so that
// every count is out of date. If they all take about as long, requests arrive as evenly
// as they leave, and the policy's own rate is safe whatever is in flight.
func (m *Meter) blindGap(c *gate.Charge, d *gate.Demand) (gap time.Duration, ok bool) {
	period := m.Period()
	known := m.stated.Quota > 0 && (m.periodIsExact() || m.reset.rolled || m.outlook.resetMeansFull)
	if !known || m.share.shared() || !m.replyTime.UsuallyOver(period) {
		return 0, false
	}
	uneven := m.replyTime.Unevenness(min(period, m.replyTime.Ample()-m.replyTime.Usual()))
	return gate.Seconds((period + uneven).Seconds() * c.Amount / (m.quota * (1 - d.Reserve))), true
}
