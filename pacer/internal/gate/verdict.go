package gate

import "time"

// A Hold keeps a request back until a time. The zero Hold keeps nothing back.
type Hold struct {
	Until  Time
	Reason Reason
}

// A Firmness says what a [Hold] rests on, and so what it may do to a call.
type Firmness int

// The values of [Firmness], from the firmest to the weakest.
const (
	// Firm rests on what the server or the caller said, and no reply is expected
	// to shorten it. Only a firm hold fails a call before its time is up.
	Firm Firmness = iota

	// Pending is as binding, but a reply may lift it at any moment.
	Pending

	// Guess neither fails a call nor holds it for more than [LongestGuess]: the
	// call goes, and so tests the guess.
	Guess

	// Spacing may last long, but gives way to any deadline.
	Spacing

	// Firmnesses is how many there are.
	Firmnesses
)

const (
	// LongestGuess outlasts a window of a minute, so that the commonest limit is not tested early.
	LongestGuess = 90 * time.Second

	// ProbeGap is the least time between requests sent while a probe is unanswered.
	ProbeGap = time.Second
)

// A Verdict is what one gate holds against one request: the longest hold of each firmness.
type Verdict [Firmnesses]Hold

// HoldUntil returns a Verdict of one hold.
func HoldUntil(f Firmness, until Time, reason Reason) (v Verdict) {
	v.Add(f, until, reason)
	return v
}

// Add adds a hold, unless a longer one of that firmness is there already.
func (v *Verdict) Add(f Firmness, until Time, reason Reason) {
	if until > v[f].Until {
		v[f] = Hold{until, reason}
	}
}

// EndBy cuts short the holds that would last beyond t.
func (v *Verdict) EndBy(t Time) {
	for f := range v {
		v[f].Until = min(v[f].Until, t)
	}
}

// Longest returns the hold that ends last, whatever its firmness.
func (v *Verdict) Longest() (longest Hold) {
	for _, h := range v {
		if h.Until > longest.Until {
			longest = h
		}
	}
	return longest
}
