package reported

import (
	"slices"
	"time"

	"github.com/ratepace/ratepace/pacer/internal/gate"
)

// A stopwatch finds the length of a window that is not stated, and whose resets are rounded. Such a
// reset can be two seconds late, and waiting that out would lose two thirds of a limit of 2 a second.
//
// A short window is timed in laps. A lap runs from one request to the first whose count no longer includes
// it. The last request that the count covers is kept back until the length on trial has passed, so it can
// end a lap at no risk. Each lap is allowed that length and half a second, and to finish ahead of
// the total proves the length: laps that average under 1.5 s show a window of one second.
type stopwatch struct {
	length time.Duration // on trial, or proved; zero if there is none
	proved bool

	began gate.Time // when the request that began this lap was sent
	spent float64   // the running total, with that request
	par   gate.Time // when the time allowed for the laps so far runs out; zero if no lap is under way

	spentLaps int      // that used up the count
	failures  setbacks // rounds in which every length failed its trial
}

// longestTimed is the longest reset for which the time lost to rounding is worth measuring.
const longestTimed = 6 * time.Second

// usualWindows are the longer lengths that are taken at their word, though a rounded reset
// may be a second off. Beyond them a second is too little to take a risk for.
var usualWindows = []time.Duration{10 * time.Second, 15 * time.Second, 20 * time.Second, 30 * time.Second, time.Minute}

// observe takes in a reply. longest is the longest reset that any has given.
func (s *stopwatch) observe(o *observation, longest time.Duration) {
	switch {
	case !o.HasReset || o.Precision > 0 || o.Window > 0:
	case longest <= longestTimed:
		s.lap(o, longest)
	case longest > s.length+time.Second:
		s.length, s.proved = 0, false
		// A request that waited for a rounded reset comes up to 2 s into its window, and would take 12 s for 10 s.
		i := slices.IndexFunc(usualWindows, func(d time.Duration) bool { return o.Reset == d || o.Reset == d+time.Second })
		if i >= 0 && o.whole && !o.followsLast {
			s.length = usualWindows[i]
		}
	case o.followsLast:
		s.proved = o.whole && o.Reset >= s.length
	}
}

// lap takes in a reply of a window that is short enough to be timed.
func (s *stopwatch) lap(o *observation, longest time.Duration) {
	shortest := max(longest-time.Second, time.Second)
	if s.length < shortest {
		s.length, s.proved = shortest, false
	}
	earlier, due := o.lacks-o.cost, o.sent.Sub(s.began) >= s.length // earlier is the rest of what the count lacks
	lapEnded := o.first || !o.refused && earlier <= max(o.atSend.Answered-s.spent, 0)
	notOurs := !o.refused && o.age > 2*longest+time.Second
	trialFailed := !s.proved && due && earlier >= o.spentSoFar-s.spent
	proofFailed := s.proved && o.refused && !o.misled
	switch {
	case o.sent <= s.began:
	case lapEnded:
		s.proved = s.proved || due && o.now < s.par
		s.began, s.spent, s.par = o.sent, o.spentSoFar, max(s.par.Add(s.length+time.Second/2), o.sent, o.end.early)
		if o.atSend.Granted-o.spentSoFar < o.cost {
			s.spentLaps++
		}
	case s.par != 0 && !notOurs && (o.age > s.length || trialFailed || proofFailed):
		// The window is the longest reset or a second less, so those are tried by turns.
		s.length, s.proved, s.began, s.par = s.length+time.Second, false, o.sent, 0
		if s.length > longest {
			s.length = shortest
			s.failures.add(o.now)
		}
	}
}

func (s *stopwatch) timing() bool { return s.length != 0 && s.length <= longestTimed }

// trialEnds returns when to send the last of a window's requests, or zero if no trial is worth making. Trials delay a
// call by a window and each leaves a request unused, so they start once rounding has lost about as much, at a second a lap.
func (s *stopwatch) trialEnds(requests float64, roundTrip *gate.Latency) gate.Time {
	const trials, headStart = 4, 2
	length := s.length.Seconds()
	worthwhile := float64(s.spentLaps) >= max(length-1, length*trials/requests-headStart)
	if !s.timing() || s.par == 0 || !worthwhile || s.failures.resting(s.began) {
		return 0
	}
	return s.began.Add(s.length + roundTrip.Unevenness(time.Second/8))
}

// mayHaveEnded reports whether a request that was sent then may find a new window, whatever
// the resets said: the length is proved, or it was sent within a second of the end of the one on trial.
func (s *stopwatch) mayHaveEnded(sent gate.Time) bool {
	return s.timing() && (s.proved || sent.Sub(s.began).Truncate(time.Second) == s.length)
}
