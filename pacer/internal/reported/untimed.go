package reported

import (
	"cmp"
	"time"

	"github.com/ratepace/ratepace/pacer/internal/gate"
)

// An untimed is the [refill] of a limit whose replies give no time of reset. It measures
// the window by when the count is seen whole again. For a bucket or a log, whose count
// seldom is, it measures the return of single units.
type untimed struct {
	length      time.Duration // of the window; zero until something has shown it
	leastLength time.Duration // that a refusal has proved

	whole            interval  // when the count last came back
	spentAt          gate.Time // when it was first seen spent since then; zero if it has not been
	emptyUntil       gate.Time // the last refusal showed that it would not come back before this
	lastWasSingleUse bool      // the window before this one had a single request

	// Once demand has outrun the quota, requests are spread to see when the count
	// comes back, until that is about when it was expected to.
	measuring, measured bool

	trickle trickle
}

// riseProbe is how many units are given time to return before looking for a rise:
// one for the probe, one to see the rise by, and one for rounding.
const riseProbe = 3

// presumedWindow is the window of a limit that gives no hint of one.
const presumedWindow = time.Minute

func (u *untimed) observe(o observation, w *window) {
	before := o.atSend.Remaining
	switch {
	case o.first || o.Refill == gate.RefillContinuous && !o.refused:
		u.whole.late = o.sent
	case o.refused && o.covered:
		u.whole.late = o.sent // another program spent the count, so the window may have begun at any time
	case o.refused:
	case o.Remaining >= before && o.Remaining >= w.quota*nearlyWhole-o.cost && o.sent >= u.whole.late:
		u.sawWhole(interval{max(o.atSend.PreviousSend, u.emptyUntil), o.now}, before, w.quota, o.cost)
		u.trickle = trickle{since: o.now, granted: o.granted}
		w.reset.open(interval{o.sent, o.now.Add(cmp.Or(o.Window, u.length, presumedWindow))}, gate.Moment{Tick: o.tick, Time: o.now})
	case o.Remaining < o.cost && o.shortfall > w.quota/2:
		w.reset.bringForward(o.now.Add(gate.ProbeGap)) // one reply is too little to wait a guessed window for
	case o.shared:
		u.trickle = trickle{} // what others spend hides what comes back
	default:
		u.trickle.observe(o.granted, w.quota, o.cost, o.now)
		if o.Remaining < o.cost && before < o.cost {
			// A probe was accepted and left nothing, so quota comes back a little at a time.
			w.reset.bringForward(o.now.Add(w.timeFor(riseProbe * o.cost)))
		}
	}
	if o.Remaining >= o.cost {
		u.spentAt = 0
	} else if u.spentAt == 0 || !o.refused {
		u.spentAt = o.now
	}
}

// sawWhole shortens the window on seeing the whole quota come back, when so much remained of it.
func (u *untimed) sawWhole(when interval, remained, quota, cost float64) {
	const aboutOnTime = 0.8
	length := cmp.Or(u.length, presumedWindow)
	singleUse := remained >= max(quota-cost, cost)
	if !singleUse && remained <= max(quota*tailShare, cost) {
		watched := u.measuring && when.late.Sub(when.early) < length/2 // else the count may have been back for long
		u.measured = u.measured || watched && when.late.Sub(u.whole.late).Seconds() > aboutOnTime*length.Seconds()
		u.measuring = !u.measured
	}
	if u.whole.early != 0 {
		longest := when.late.Sub(u.whole.early)
		if singleUse && u.lastWasSingleUse || u.trickle.unit > 0 {
			longest = when.late.Sub(when.early) // every request before was forgotten within that time
		}
		u.length = min(length, max(longest, u.leastLength, time.Second))
	}
	u.whole, u.lastWasSingleUse = when, singleUse
}

// refused lengthens the window to suit a refusal, and returns when to try again: at
// the time that the server named, or else once the count has been spent for twice as long.
func (u *untimed) refused(now, named gate.Time) (until gate.Time) {
	const longestWait = time.Hour
	until = cmp.Or(named, now.Add(min(max(now.Sub(cmp.Or(u.spentAt, now)), time.Second), longestWait)))
	u.emptyUntil = max(named, now)
	if u.trickle.unit == 0 {
		u.leastLength = u.emptyUntil.Sub(u.whole.late)
		u.length = max(u.length, until.Sub(u.whole.late))
	}
	return until
}

func (u *untimed) outlook(w *window) outlook {
	o := outlook{period: cmp.Or(u.length, presumedWindow), waitFirmness: gate.Guess}
	if u.leastLength > 0 {
		o.waitFirmness = gate.Spacing // a refusal has shown that it is worth waiting for
	}
	switch {
	case w.stated.Refill == gate.RefillContinuous:
		o.period = max(u.length, time.Second) // something will have come back by then
	case w.stated.Window > 0:
	case u.trickle.unit > 0:
		o.period = max(gate.Seconds(w.quota*u.trickle.unit.Seconds()), time.Second)
		o.horizon = u.trickle.horizon(w.quota)
		return o
	case u.length == 0:
		// The last few requests go ever further apart, which finds a short window soon.
		const doublings = 6 // from a second to a minute
		o.unmeasured, o.tail, o.longestGap = true, min(doublings, w.quota-1), max(w.asked.Sub(u.whole.late), time.Second)
	case u.measuring:
		o.tail = w.quota
	}
	o.horizon = o.period
	return o
}

// A trickle measures how fast quota comes back a little at a time. Waiting out a
// whole window would waste most of such a limit.
type trickle struct {
	unit time.Duration // that one unit takes to return; zero until that has been measured

	// The start of the current measurement: when it was, and all that the limit had granted by then.
	since   gate.Time
	granted float64
}

// observe takes in all that the limit is known to have granted to requests of the given cost.
func (t *trickle) observe(granted, quota, cost float64, now gate.Time) {
	// A log gives quota back as unevenly as it was spent, so only a whole quota shows
	// its true rate. The first measurement is shorter, as any is better than none.
	const firstShare = 0.25
	enough := quota
	if t.unit == 0 {
		enough *= firstShare
	}
	switch returned := granted - t.granted; {
	case t.since == 0 || t.unit == 0 && returned < gate.Epsilon:
		t.since, t.granted = now, max(granted, t.granted)
	case returned >= max(enough, 2*cost):
		*t = trickle{gate.Seconds(now.Sub(t.since).Seconds() / returned), now, granted}
	}
}

// horizon is the time in which a spent count is taken to have something again. Spacing
// aims at it, and so keeps that many units in hand, which a small quota cannot afford.
func (t *trickle) horizon(quota float64) time.Duration {
	const spareShare = 1.0 / 8
	return max(gate.Seconds(min(1+quota*spareShare, riseProbe)*t.unit.Seconds()), time.Second)
}
