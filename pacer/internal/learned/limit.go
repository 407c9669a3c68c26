// Package learned has the limits that are known only from refusals. All that it
// works out is a guess, which it keeps testing, and which fades with time.
package learned

import (
	"math"
	"time"

	"github.com/ratepace/ratepace/pacer/internal/gate"
)

// A diagnosis is what refusals are put down to.
type diagnosis int

const (
	none         diagnosis = iota // too little is known
	overRate                      // too many requests in some time
	overCap                       // too many in flight
	notAboutPace                  // they come whatever the pace, so only the refused requests back off
)

const (
	// fadeAfter is how long a diagnosis outlasts the last refusal, or for a rate that still holds requests, the last request.
	fadeAfter = 4 * time.Minute

	// noiseLasts is how long refusals are taken to be not about pace before that is
	// checked afresh. The noise may be over, and what is left of them a true limit.
	noiseLasts = 3 * time.Minute
)

// A Limit is a [gate.Gate] that holds nothing until a request is refused. Then it backs
// off, and looks for the cause. The zero Limit is ready to use.
type Limit struct {
	diagnosis diagnosis
	episode   episode
	rate      rate
	cap       inFlightCap
	ramp      gate.Ramp
	reopened  chan struct{} // nil unless a request awaits it

	refusalTime, replyTime gate.Latency
	refusedAt              gate.Time // zero if nothing has been refused of late
	noiseSince             gate.Time // when refusals were found to be not about pace
	excess                 int       // of refusals over accepted requests, of late
	lastAccepted           gate.Tick // when the newest accepted request was sent
	accepted               float64   // a running total of replies
}

// Check implements [gate.Gate].
func (l *Limit) Check(d *gate.Demand, now gate.Time) (v gate.Verdict) {
	if l.faded(now) {
		l.forget(now)
	}
	if l.ramp.Active() {
		v = l.ramp.Check(d, now)
	}
	// A refused request has only so many tries, so it always sits out the backoff.
	v.Add(gate.Guess, l.episode.firstTriesResume, gate.ReasonPaused)
	if d.Resends > 0 {
		v.Add(gate.Firm, l.episode.backoffEnd, gate.ReasonPaused)
	}
	switch l.diagnosis {
	case overRate:
		v.Add(gate.Guess, l.rate.next(), gate.ReasonSpacing)
	case overCap:
		v.Add(gate.Guess, l.cap.next(l.grace(), l.replyTime.Slowest()), gate.ReasonMaxInFlight)
	case none, notAboutPace:
	}
	return v
}

// faded reports whether what was learned is too old to go by.
func (l *Limit) faded(now gate.Time) bool {
	switch {
	case l.refusedAt == 0:
		return false
	case l.diagnosis == overRate && !l.rate.outgrown():
		return now.Sub(max(l.rate.lastSend, l.episode.resumesAt)) > max(fadeAfter, l.episode.length())
	case l.diagnosis == notAboutPace:
		return now.Sub(l.noiseSince) > noiseLasts
	}
	return now.Sub(max(l.refusedAt, l.episode.resumesAt)) > fadeAfter
}

// forget drops what was learned. A cap may well be there still, so requests leave it gradually.
func (l *Limit) forget(now gate.Time) {
	if l.diagnosis == overCap {
		l.ramp.Start(l.cap.lastSend.Tick, 1, l.grace())
	}
	l.diagnosis, l.refusedAt, l.episode = none, 0, episode{}
	l.rate.restart(now)
	l.cap = inFlightCap{open: l.cap.open, lastSend: l.cap.lastSend}
}

const leastGrace = 100 * time.Millisecond

// grace is how long a request must go unanswered to be taken for accepted, since refusals come quickly.
func (l *Limit) grace() time.Duration {
	slowest := l.refusalTime.Slowest()
	return max(min(3*slowest, gate.ProbeGap), slowest*3/2, leastGrace)
}

// Take implements [gate.Gate].
func (l *Limit) Take(d *gate.Demand, now gate.Moment) gate.Charge {
	e := &l.episode
	switch {
	case e.refusals == 0 || now.Tick < e.latest.Tick:
	case e.probe.Tick < e.latest.Tick:
		e.probe = now
	case now.Time.Sub(e.probe.Time) >= l.grace():
		l.endEpisode()
	}
	l.ramp.Take(d, now)
	l.rate.send(now.Time, e.resumesAt)
	l.cap.send(now, l.diagnosis == overCap)
	// Once requests are being refused, a reply counts as in flight until it has been read. Amount and Serial
	// keep how many were in flight and how many had been accepted, and Asked the time of sending.
	return gate.Charge{Held: l.refusedAt != 0, Amount: float64(l.cap.open), Serial: l.accepted, AtSend: gate.StateAtSend{Asked: now.Time}}
}

// Settle implements [gate.Gate]. A refusal that no count explains must also be passed to [Limit.Refuse].
func (l *Limit) Settle(c *gate.Charge, r *gate.Reply) {
	l.ramp.Settle(c, r)
	l.rate.land(r.At.Time, r.Refused || r.Costless())
	c.Held = c.Held && r.Accepted()
	if !c.Held {
		l.cap.open--
	}
	if !r.Accepted() {
		return
	}
	l.accepted, l.lastAccepted = l.accepted+1, max(l.lastAccepted, r.Sent.Tick)
	l.replyTime.Observe(r.At.Time.Sub(r.Sent.Time))
	if l.refusedAt != 0 {
		l.cap.accept(int(c.Amount))
		l.excess = max(l.excess-1, 0)
	}
	if e := &l.episode; e.refusals > 0 && r.Sent.Tick > e.latest.Tick {
		l.endEpisode()
	}
}

// Finish implements [gate.Finisher].
func (l *Limit) Finish(c *gate.Charge, _ map[string]float64, now gate.Time) {
	l.cap.open--
	l.replyTime.Observe(now.Sub(c.AtSend.Asked))
}

// RefusalTime is how long the slowest refusal of late took.
func (l *Limit) RefusalTime() time.Duration { return l.refusalTime.Slowest() }

// BackoffEnd is the end of the last backoff.
func (l *Limit) BackoffEnd() gate.Time { return l.episode.backoffEnd }

// Standing implements [gate.Describer]. A rate is shown by the minute, or by the hour if it is slow.
func (l *Limit) Standing(now gate.Time) (s gate.Standing, ok bool) {
	s = gate.Standing{Source: gate.SourceLearned, Updated: l.refusedAt}
	switch lesson := l.Lesson(now); {
	case lesson.Cap > 0:
		s.Unit, s.Quota = gate.UnitConcurrent, float64(lesson.Cap)
		s.Remaining, s.HasRemaining = float64(max(lesson.Cap-l.cap.open, 0)), true
	case lesson.Rate > 0:
		s.Unit, s.Window = gate.UnitRequests, time.Minute
		if lesson.Rate*s.Window.Seconds() < 1 {
			s.Window = time.Hour
		}
		s.Quota = math.Ceil(lesson.Rate * s.Window.Seconds())
	}
	return s, s.Quota > 0
}

// Estimate implements [gate.Describer].
func (l *Limit) Estimate(j gate.Job, now gate.Time) float64 {
	switch lesson := l.Lesson(now); {
	case lesson.Cap > 0:
		return j.InTurns(lesson.Cap)
	case lesson.Rate > 0:
		return j.AtRate(lesson.Rate)
	}
	return 0
}

// A Lesson is what refusals have taught: a rate in requests a second, a cap on requests in flight, or neither.
type Lesson struct {
	Rate float64
	Cap  int
}

// Lesson returns what l has measured. One episode of refusals measures no rate.
func (l *Limit) Lesson(now gate.Time) Lesson {
	switch {
	case l.faded(now):
	case l.diagnosis == overCap:
		return Lesson{Cap: l.cap.allowed}
	case l.diagnosis == overRate && !l.rate.outgrown():
		return Lesson{Rate: l.rate.measured}
	}
	return Lesson{}
}

// Teach starts l from a lesson that was learned at the given time, unless l has refusals of its own to go by.
func (l *Limit) Teach(lesson Lesson, at gate.Time) {
	switch {
	case l.refusedAt != 0:
	case lesson.Cap > 0:
		l.diagnosis, l.refusedAt = overCap, at
		l.cap.lower(lesson.Cap, 0)
	case lesson.Rate > 0:
		l.diagnosis, l.refusedAt = overRate, at
		l.rate.resume(lesson.Rate, at)
	}
}
