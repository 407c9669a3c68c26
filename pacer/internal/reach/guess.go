package reach

import (
	"time"

	"github.com/ratepace/ratepace/pacer/internal/gate"
)

const (
	// testWait is how long a guess holds a call before the call tests it. A hold
	// that is over in twice that time is not worth a refusal.
	testWait = 2 * time.Second

	// respectWait is the longest that a scope's first Retry-After holds the other kinds of call,
	// and how long after one refused test the next may go.
	respectWait = 30 * time.Second

	// longestUntested bounds the wait after a second refused test, which is for the hold to end.
	longestUntested = time.Hour
)

// A testBudget bounds the refusals that one scope's guesses cost.
type testBudget struct {
	next     gate.Time // no test may go before this
	inFlight bool      // unless the last one is answered sooner
	refused  int       // of the holds that end by holdEnds
	holdEnds gate.Time

	sawPause bool
}

// Verdict returns what a step holds against a request that asked at one time and must go by
// another. Every hold on a request passes through here, and one that rests on a guess
// about its reach comes out as the wait for a test.
func (m *Map) Verdict(s *Step, said gate.Verdict, asked, sendBy, now gate.Time) gate.Verdict {
	l := s.Limit
	s.Tests = false
	if l == nil {
		return said
	}
	said.Add(gate.Firm, l.Pause.Until, gate.ReasonPaused)
	hold := said.Longest()
	if !s.Guessed || hold.Until <= now {
		return said
	}

	// Going in spite of spacing risks nothing, and so proves nothing.
	for f, h := range said {
		binds := gate.Firmness(f) <= gate.Pending && h.Reason != gate.ReasonQueue
		s.Tests = s.Tests || h.Until > now && (binds || h.Reason == gate.ReasonPaused || h.Reason == gate.ReasonEmpty)
	}
	due := max(asked.Add(testWait), l.respectedUntil)
	switch {
	case l.guessesInFlight > l.testsPassed/2 && (!s.Tests || !l.testsOverlap()):
		due = gate.Never // their replies may settle it
	case l.testsPassed > 0:
		due = asked // the limit has proved narrow
	case s.Tests && hold.Until <= asked.Add(2*testWait):
		due = hold.Until
	}
	v := gate.HoldUntil(gate.Guess, min(due, hold.Until), hold.Reason)
	if t := &m.tests; s.Tests && t.next > now {
		if !t.inFlight && (t.next > sendBy || t.next.Sub(now) > gate.LongestGuess) {
			return said // tests have been refused, so for now the hold counts as known
		}
		v.Add(gate.Pending, min(t.next, hold.Until), hold.Reason)
	}
	return v
}

// Send notes that a request with the given steps is being sent.
func (m *Map) Send(steps []Step, now gate.Time) {
	for i := range steps {
		if s := &steps[i]; s.Guessed {
			s.Limit.guessesInFlight++
			if s.Tests && s.Limit.testsPassed == 0 {
				m.tests.next, m.tests.inFlight = now.Add(s.Limit.testGap()), true
			}
		}
	}
}

// testsOverlap reports whether l's first tests need not wait for one another's replies. If
// its refusals have come quickly, a test that goes unanswered is probably being served.
func (l *Limit) testsOverlap() bool {
	return l.Learned != nil && l.testsPassed == 0 && l.Learned.RefusalTime() < testWait
}

// testGap is how long after one unanswered test of l the next may go.
func (l *Limit) testGap() time.Duration {
	if l.testsOverlap() {
		return testWait / time.Duration(l.guessesInFlight)
	}
	return testWait
}

// conclude takes in the end of a request that was sent on a guess about l.
func (m *Map) conclude(s *Step, r *Answer) {
	l, t, now := s.Limit, &m.tests, r.At.Time
	l.guessesInFlight--
	if !s.Tests && !s.spared {
		if l.Learned != nil && r.Served() {
			l.lastGuess, l.lastGuessSent = *r.Kind, r.Sent.Tick
		}
		return
	}
	switch {
	case s.spared:
		l.testsPassed, l.respectedUntil = l.testsPassed+1, 0
		t.next, t.refused = 0, 0
	case r.Refused && l.testsPassed > 0:
		l.testsPassed /= 2 // the limit does not cover everything, so the tests that were served pay for a few that are not
	case r.Refused:
		if now > t.holdEnds {
			t.refused = 0
		}
		t.refused, t.holdEnds = t.refused+1, max(l.BlockedUntil(now), l.PausedUntil())
		t.next = now.Add(respectWait)
		if t.refused > 1 {
			t.next = min(max(t.holdEnds, t.next), now.Add(longestUntested))
		}
	case t.inFlight && r.Accepted():
		t.next = 0
	}
	t.inFlight = false
	m.StepsVersion++
}
