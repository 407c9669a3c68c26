package reach

import (
	"strings"
	"time"

	"github.com/ratepace/ratepace/pacer/internal/gate"
	"github.com/ratepace/ratepace/pacer/internal/learned"
	"github.com/ratepace/ratepace/pacer/internal/reported"
)

// A Limit is one limit of an API, with its pause and the calls that it covers.
// Exactly one of Reported and Learned is set.
type Limit struct {
	Reported *reported.Limit
	Learned  *learned.Limit
	Pause    gate.Pause
	Coverage

	// Within is the calls that the limit could cover, by what the API or its dialect says.
	Within Pattern

	// Model is the model that the limit is kept for, if the API keeps its limits so.
	// Counter is not zero for a count that was found to be apart from another of its name.
	Model   string
	Counter uint64

	example  Call          // that it covers
	used     gate.Tick     // when a reply last bore on it
	narrowed gate.Time     // when its coverage last started afresh
	asked    time.Duration // the length of the last pause

	// For the testing of guesses.
	guessesInFlight int
	lastGuess       Kind // that was served without being a test
	lastGuessSent   gate.Tick
	testsPassed     int       // tests that it did not cover; halved by each that it did
	respectedUntil  gate.Time // no test is due before this
}

// Everything returns the pattern that matches every call.
func Everything() Pattern { return Pattern{Wild: 1<<features - 1} }

// fix returns p with one feature given k's value.
func (p Pattern) fix(k *Kind, feature int) Pattern {
	p.Kind[feature], p.Wild = k[feature], p.Wild&^(1<<feature)
	return p
}

// routeOf returns the calls that differ from c only in segments with a digit.
func routeOf(c Call) Pattern {
	p := Pattern{Kind: c.Kind()}
	c.each(func(feature int, text string) {
		if feature >= firstSegment && strings.ContainsAny(text, "0123456789") {
			p.Wild |= 1 << feature
		}
	})
	return p
}

// Gate returns the gate that paces the limit now.
func (l *Limit) Gate() gate.Gate {
	if l.Learned != nil {
		return l.Learned
	}
	return l.Reported.Gate
}

// Label is what to call the limit in front of people.
func (l *Limit) Label() string {
	if l.Learned != nil {
		return ""
	}
	return l.Reported.Label()
}

// Covers says which calls the limit is known to cover. It shows no credential.
func (l *Limit) Covers() string {
	k := l.example.Kind()
	var widest *Pattern
	others := false
	for i := range l.In {
		if p := &l.In[i]; p.differs(&k) == 0 && (widest == nil || p.Wild > widest.Wild) {
			widest = p
		}
	}
	if widest == nil || l.example == (Call{}) {
		return ""
	}
	for i := range l.In {
		others = others || widest.differs(&l.In[i].Kind) != 0
	}
	if others {
		return widest.describe(l.example) + " and others"
	}
	return widest.describe(l.example)
}

// setExample keeps a call to describe the limit by, unless it would take much memory.
func (l *Limit) setExample(c *Call) {
	const longestPath = 512
	if len(c.Path) <= longestPath {
		l.example = *c
	}
}

// PausedUntil is the end of the limit's last pause or backoff.
func (l *Limit) PausedUntil() gate.Time {
	if l.Learned != nil {
		return max(l.Pause.Until, l.Learned.BackoffEnd())
	}
	return l.Pause.Until
}

// BlockedUntil is the end of the limit's pause or spent budget.
func (l *Limit) BlockedUntil(now gate.Time) gate.Time {
	if s, ok := l.Gate().(gate.Describer).Standing(now); ok && s.HasReset && s.Remaining == 0 {
		return max(l.Pause.Until, now.Add(s.Reset))
	}
	return l.Pause.Until
}

// A family is limits of which a call draws on one at most: the counters that replies
// give under one name, or all the limits that are known only from refusals.
type family []*Limit

// nearest returns the member that is likeliest to cover k, and how sure that is. With no
// evidence to choose by, it is the oldest. It returns nil if none could cover k.
func (f family) nearest(k *Kind) (best *Limit, certainty Certainty) {
	bestRank := -1
	for _, l := range f {
		if l.Within.differs(k) != 0 {
			continue
		}
		c, near := l.of(k)
		rank := 2 * near
		if c != Exempt {
			rank += 4*features + int(c)
		}
		if rank > bestRank {
			best, certainty, bestRank = l, c, rank
		}
	}
	return best, certainty
}
