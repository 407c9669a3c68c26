package learned

import (
	"time"

	"github.com/ratepace/ratepace/pacer/internal/gate"
)

// An inFlightCap is a cap on requests in flight that no header reports. It starts at the
// number that were in flight with a refused request. Now and then one more is sent as a
// trial, and if that is not refused the cap rises.
type inFlightCap struct {
	open     int // requests in flight
	lastSend gate.Moment

	allowed int       // 0: no cap
	highest int       // that it has been
	changed gate.Tick // when a refusal last set it

	accepted   int       // since then
	untilTrial int       // how many of those it takes before a trial
	trial      gate.Time // when the last was sent; zero if it was refused

	strikes int // refusals within the cap, with no long stretch of successes between them
	refuted bool

	usual  float64 // how many are in flight with an accepted request, of late
	atPeak int     // refusals in a row that came with more than that
}

const (
	mostStrikes  = 4
	longStretch  = 20
	rarestTrials = 60 // successes to a trial, so that trials cost under two refusals in a hundred
)

// next returns when another request may go. A caller may leave a reply open, so this does not wait for ever.
func (c *inFlightCap) next(grace, slowestReply time.Duration) gate.Time {
	switch {
	case c.open < c.allowed:
		return 0
	case c.accepted >= c.untilTrial:
		return c.trial.Add(grace)
	case slowestReply == 0:
		return c.lastSend.Time.Add(gate.LongestGuess)
	}
	return c.lastSend.Time.Add(max(2*slowestReply, gate.ProbeGap))
}

func (c *inFlightCap) send(now gate.Moment, inForce bool) {
	if inForce && c.open >= c.allowed {
		if c.trial != 0 {
			c.allowed++
			c.highest = max(c.highest, c.allowed)
		}
		c.trial, c.accepted = now.Time, max(c.accepted, c.untilTrial)
	}
	c.open++
	if now.Tick > c.lastSend.Tick { // else it is charged late
		c.lastSend = now
	}
}

func (c *inFlightCap) accept(inFlight int) {
	c.usual += (float64(inFlight) - c.usual) / 8
	c.accepted++
	if c.accepted >= longStretch {
		c.strikes = 0
	}
}

// refuse takes in a refusal that came with so many others in flight, and reports whether a cap explains it.
func (c *inFlightCap) refuse(others int, sent, at gate.Tick) bool {
	switch {
	case c.refuted:
		return false
	case others == 0:
		c.refuted = c.allowed > 0
		return false
	case c.allowed == 0:
		c.lower(others, at)
	case sent < c.changed: // it left with the others, before the cap was known
		c.allowed = min(c.allowed, others)
		c.highest = min(c.highest, max(c.allowed, c.highest/2))
	default:
		if others < c.allowed {
			c.strikes++
		}
		c.lower(min(others, c.allowed), at)
		c.refuted = c.strikes >= mostStrikes || 2*others < c.highest
	}
	return !c.refuted
}

// reconsider gives a refuted cap another chance, if refusals keep coming only when more are in
// flight than usual. A spell of stray refusals can refute a true cap.
func (c *inFlightCap) reconsider(inFlight int) {
	const enough, clearlyMore = 4, 0.6
	c.atPeak++
	if float64(inFlight) <= c.usual+clearlyMore {
		c.atPeak = 0
	}
	if c.refuted && c.atPeak >= enough {
		*c = inFlightCap{open: c.open, lastSend: c.lastSend, usual: c.usual}
	}
}

// lower sets the cap, and makes trials rarer.
func (c *inFlightCap) lower(allowed int, at gate.Tick) {
	c.allowed, c.highest, c.changed = allowed, max(c.highest, allowed), at
	c.accepted, c.untilTrial, c.trial = 0, min(3*c.untilTrial+1, rarestTrials), 0
}
