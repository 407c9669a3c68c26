package reach

import (
	"slices"

	"github.com/ratepace/ratepace/pacer/internal/gate"
	"github.com/ratepace/ratepace/pacer/internal/learned"
)

// This file is for limits that were found elsewhere, as by another process.

// AdoptReported returns the limit that goes by a name and a counter for a call's model,
// and reports whether it is new. A new one has no coverage, and if it has a count, no state.
func (m *Map) AdoptReported(stated gate.Limit, model string, counter uint64, now gate.Time) (l *Limit, added bool) {
	m.PerModel = m.PerModel || model != "" || CountsTokens(stated)
	if i := m.familyOf(&stated, model); i >= 0 {
		if j := slices.IndexFunc(m.families[i], func(l *Limit) bool { return l.Counter == counter }); j >= 0 {
			return m.families[i][j], false
		}
	}
	l = m.newCounter(model, counter)
	l.Reported.Hear(&stated, false, now)
	return m.add(l), true
}

// AdoptLearned returns the hidden limit that covers a kind of call, making one if none is known to.
func (m *Map) AdoptLearned(k *Kind) *Limit {
	l, certainty := family(m.Hidden()).nearest(k)
	if certainty == Exempt || certainty == Guessed && len(l.In) > 0 {
		l = m.add(&Limit{Learned: new(learned.Limit), Within: Everything()})
	}
	if certainty != Known {
		m.Cover(l, Coverage{In: []Pattern{{Kind: *k}}}, l.Within)
	}
	return l
}

// Cover replaces what is known of the calls that l covers, and adds to those that it does not.
func (m *Map) Cover(l *Limit, c Coverage, within Pattern) {
	l.In, l.Within = slices.Clone(c.In[:min(len(c.In), maxPatterns)]), within
	for _, p := range c.Out {
		l.Out = add(l.Out, p)
	}
	m.StepsVersion++
}
