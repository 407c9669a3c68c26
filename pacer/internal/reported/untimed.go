package reported

import (
	"cmp"
	"time"

	"github.com/ratepace/ratepace/pacer/internal/gate"
)

// An untimed is the [refill] of a limit whose replies give no time of reset. It measures how long
// requests count for. If the oldest request in a count arrived at 0 s, and has gone from the count at
// 10.3 s, the window is taken to be 10 s. A spent count is then probed 10 s after its oldest request.
type untimed struct {
	length time.Duration // of the window; zero until a refusal or two returns of quota have shown it

	oldest   gate.Time     // when the oldest request in the count arrived
	granted  float64       // the observation's, when oldest was set; it rises when quota returns
	lastLife time.Duration // the longest that the request which was oldest before can have counted

	countedAge time.Duration // a floor for the window: how old a request has been, in a count that was not spent
	refusedAge time.Duration // the oldest request's age at the last refusal; zero if there has been none

	doubtedAt gate.Time // when the count fell from over half to nothing at once; zero once a later request has settled that

	gradual bool // the last time that quota came back, only part of it did
	outrun  bool // demand has used up a window's quota, and has not paused since
}

const (
	// presumedWindow is the window of a limit that gives no hint of one.
	presumedWindow = time.Minute

	// longestOverdue bounds the wait for a count that has not come back when it was expected to.
	longestOverdue = time.Hour

	// inHand is how many requests are kept back from a count that returns gradually, by which to see it rise.
	inHand = 3
)

func (u *untimed) observe(o observation, w *window) {
	switch {
	case u.oldest == 0, o.refused && o.covered: // what the count lacks is not this client's, and may have been spent only now
		u.oldest, u.granted = o.now, o.granted
	case o.refused:
	case o.Refill == gate.RefillContinuous: // the next unit is all that there is to wait for
		u.oldest = o.now
	case o.granted > u.granted+gate.Epsilon && o.Remaining >= o.atSend.Remaining && o.sent >= u.oldest:
		u.sawReturn(&o, w)
	}

	if o.sent.Sub(u.oldest) > w.Period() { // replies that overtake one another can hide a return, but not from the history
		u.oldest = max(u.oldest, min(o.sent.Add(-o.age), o.now))
	}
	age, spent := max(o.sent.Sub(u.oldest), time.Nanosecond), o.Remaining < o.cost
	if !spent {
		u.countedAge = max(u.countedAge, age)
	}
	until := u.oldest.Add(cmp.Or(o.Window, u.outlook(w).period))
	if o.refused || !spent && o.sent >= u.doubtedAt {
		u.doubtedAt = 0
	} else if spent && o.shortfall > w.quota/2 {
		u.doubtedAt = o.now
	}
	switch {
	case u.doubtedAt != 0: // that is too little to wait a guessed window for
		until = o.now.Add(gate.ProbeGap)
	case spent && (o.refused || until <= o.sent): // the window is longer, so try half as long again, or less if that is about what was measured
		more := min(age/2, age/8+(age-u.lastLife).Abs())
		until = o.now.Add(min(max(more, time.Second), longestOverdue))
		u.length = max(u.length, until.Sub(u.oldest))
		if o.refused {
			u.refusedAge = age
		}
	case u.gradual:
		// Spacing aims at a few units' time, and so keeps as many in hand, which a small quota cannot afford.
		soon := o.now.Add(w.timeFor(min(1+w.quota/8, inHand) * o.cost))
		if !spent || soon > until {
			until = soon
		}
	}
	w.reset.open(interval{o.sent, until}, gate.Moment{Tick: o.tick, Time: o.now})
}

// sawReturn takes in a count to which quota has come back.
func (u *untimed) sawReturn(o *observation, w *window) {
	life, oldest, before := o.now.Sub(u.oldest), o.sent.Add(-o.age), o.atSend.Remaining
	whole := o.Remaining >= w.quota*nearlyWhole-o.cost
	switch {
	case whole || oldest == 0 || o.shared:
		// The history cannot say which request is now the oldest. If a third of what the count lacked is back, all would take three times as long.
		life, oldest = gate.Seconds(life.Seconds()*max((w.quota-before)/(o.Remaining-before+o.cost), 1)), o.now
	case oldest <= u.oldest:
		return // the oldest request still counts, so another has cost less than it was charged
	}
	if gap := o.now.Sub(o.atSend.PreviousSend); whole && gap < life/8 {
		life += gap // the window's start was seen up to a gap late too
	}
	ranLow := whole && before <= max(w.quota*tailShare, o.cost) && before < w.quota-o.cost
	u.outrun = (u.outrun || ranLow) && o.sent.Sub(u.oldest) <= 2*w.Period() // after a pause, the next job may fit
	u.oldest, u.granted, u.gradual = oldest, o.granted, !whole
	u.measure(life)
}

// measure takes in that the oldest request counted for no longer than life. One request may have come late in
// its window, so it takes two to shorten the window. That is taken to be whole seconds, unless a refusal shows otherwise.
func (u *untimed) measure(life time.Duration) {
	u.countedAge = min(u.countedAge, life)
	if round := life.Truncate(time.Second); round > u.refusedAge {
		life = round
	}
	if longer := max(life, u.lastLife, time.Second); u.lastLife != 0 && longer <= cmp.Or(u.length, presumedWindow) {
		u.length = longer
	}
	u.lastLife = life
}

func (u *untimed) outlook(w *window) outlook {
	o := outlook{period: cmp.Or(u.length, presumedWindow), waitFirmness: gate.Guess}
	if u.refusedAge > 0 {
		o.waitFirmness = gate.Spacing // a refusal has shown that it is worth waiting for
	}
	switch {
	case w.stated.Refill == gate.RefillContinuous:
		o.period = max(u.length, time.Second) // something will have come back by then
	case w.stated.Window > 0:
	case u.length == 0:
		// The last few requests go ever further apart, each just after a usual window would end, which finds a short one soon.
		const firstGap, doublings = 1300 * time.Millisecond, 6 // up to a minute
		o.unmeasured, o.tail, o.longestGap = true, min(doublings, w.quota-1), max(w.asked.Sub(u.oldest), firstGap)
	case u.outrun && u.length > u.countedAge*5/4:
		o.tail = w.quota // the window may be a fifth shorter or more, so requests are spread to see when it ends
	case u.gradual:
		o.tail = inHand
	}
	return o
}
