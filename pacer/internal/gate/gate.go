// Package gate is the contract between the pacer and whatever can hold a request
// back, and has the simplest such things: a [Pause], a [Cap] and a [Ramp].
//
// A gate is given the time. It has no lock, does no I/O, and takes any randomness
// from the [Reply] that it is shown. It says only what it knows and what it guesses,
// by the [Firmness] of its holds; the pacer decides what a guess may do to a call.
package gate

import (
	"math/rand/v2"
	"time"
)

// A Gate is one thing that can hold a request back.
type Gate interface {
	// Check returns what the gate holds against sending d now. It spends nothing.
	Check(d *Demand, now Time) Verdict

	// Take charges a request that is being sent.
	Take(d *Demand, now Moment) Charge

	// Settle is called once for each Charge, when the attempt has ended.
	Settle(c *Charge, r *Reply)
}

// A Quota is a [Gate] on an amount, of which one request may take more than another.
type Quota interface {
	Gate

	// Covers reports whether n requests like d fit in what is left.
	Covers(d *Demand, n int) bool

	// Share is the part of the quota that d would take.
	Share(d *Demand) float64
}

// A Finisher is a [Gate] that needs to know when a reply has been read.
type Finisher interface {
	// Finish is called once, after Settle, for each Charge that is Held or Estimated.
	// used is what the reply says that the request cost, by unit, or nil.
	Finish(c *Charge, used map[string]float64, now Time)
}

// A Describer is a [Gate] with a quota to show people and to plan by.
type Describer interface {
	// Standing reports false while the gate has no limit to show.
	Standing(now Time) (Standing, bool)

	// Estimate returns the seconds from now until the gate would admit the last request of j.
	Estimate(j Job, now Time) float64
}

// A Standing is a snapshot of a limit.
type Standing struct {
	Limit
	Source  Source
	Updated Time
}

// A Demand is a request, and the circumstances in which it asks to be sent.
type Demand struct {
	// Cost is exact and Estimates are not. Both are by unit. Size is the length
	// of the body, negative if unknown.
	Cost, Estimates map[string]float64
	Size            int64

	Shape    Shape
	Resends  int // attempts before this one
	Strategy Strategy
	Reserve  float64 // the share of each quota that the request may not spend

	// Coming is how many requests are known to be coming, this one included. It may be +Inf.
	// Complete says that no more will follow those.
	Coming   float64
	Complete bool

	// Outnumbered says that calls have lately missed their deadlines for want of quota, and that
	// others are waiting with this one. If a wait fails it, one of them takes its place.
	Outnumbered bool

	// Patience is the longest pause that the caller would sit out.
	Patience time.Duration

	Run       *Run
	RoundTrip *Latency
}

// A Shape is equal for calls that differ only in ids, and so are likely to cost
// the same and to take as long.
type Shape uint64

// Price returns what d costs in a unit before anything has been learned. In a
// unit that it says nothing of, that is an estimate of 1.
func (d *Demand) Price(unit string) Charge {
	c := Charge{Nominal: 1, Estimated: unit != UnitRequests}
	if cost, ok := d.Cost[unit]; ok && Valid(cost) {
		c.Nominal, c.Estimated = cost, false
	} else if cost, ok := d.Estimates[unit]; ok && Valid(cost) {
		c.Nominal, c.Estimated = cost, true
	} else if unit == UnitBytes && d.Size >= 0 {
		c.Nominal, c.Estimated = float64(d.Size), false
	}
	c.Amount = c.Nominal
	return c
}

// A Charge is what one request took from one gate.
type Charge struct {
	Amount  float64
	Nominal float64 // the amount before any correction

	// Held says that the request keeps a place until its reply has been read.
	// Estimated says that the reply's body may tell the true amount.
	Held, Estimated bool

	// Serial is the request's place in a running total of the gate's, and
	// AtSend is whatever else the gate needs to judge the reply by.
	Serial float64
	AtSend StateAtSend
}

// StateAtSend is what a gate with a count knew when a request was sent.
type StateAtSend struct {
	Granted      float64 // all that was spent, plus what was left
	Answered     float64 // all that was spent, less what was in flight
	Remaining    float64 // the latest count
	Asked        Time    // when the request that got that count was sent
	Reset        Time    // the earliest that its reset could be
	PreviousSend Time
}

// A Reply is the end of one attempt, whether or not the server answered.
type Reply struct {
	Demand   *Demand
	Sent, At Moment
	Outcome  Outcome
	Refused  bool
	Random   *rand.Rand

	// Limit is what the reply said of the gate that is being settled, or nil.
	Limit *Limit
}

// Served reports whether the request was carried out.
func (r *Reply) Served() bool { return !r.Refused && r.Outcome == Served }

// Accepted reports whether the reply shows that no limit stood in the request's way.
func (r *Reply) Accepted() bool { return !r.Refused && (r.Outcome == Served || r.Outcome == Rejected) }

// Faulted reports whether the server answered with an error of its own.
func (r *Reply) Faulted() bool { return r.Outcome == Fault || r.Outcome == Overloaded }

// Costless reports whether the request surely spent no quota.
func (r *Reply) Costless() bool { return r.Outcome == Free || r.Outcome == Unsent }

// A Job is a batch of like requests, whose end is to be estimated.
type Job struct {
	*Demand
	N       float64
	Start   float64 // seconds until any pause ends
	Workers float64 // the most that are waiting or in flight at once
	Top     float64 // requests a second, were there no limit
}

// AtRate returns when the last request would be sent, at so many a second.
func (j Job) AtRate(rate float64) float64 { return j.Start + (j.N-1)/rate }

// InTurns returns when the last request would be sent, with so many in flight.
func (j Job) InTurns(inFlight int) float64 {
	return j.Start + float64(int(j.N-1)/inFlight)*j.RoundTrip.Usual().Seconds()
}
