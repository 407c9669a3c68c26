// Package reach works out which calls a limit or a pause covers. It has one rule: a
// hold is either known or tested.
//
// A hold is known for a kind of call when such calls were refused with it or were seen
// to spend its count, or when the kind is new and its siblings agree. Any other hold is a
// guess, and soon one held call goes as a test. If it is served, its kind is free of
// that limit. If it is refused, the hold is known for its kind, and the next test comes later.
package reach

import (
	"cmp"
	"slices"

	"github.com/ratepace/ratepace/pacer/internal/gate"
	"github.com/ratepace/ratepace/pacer/internal/learned"
)

// A Map holds the limits of one credential at one server. Make one with [NewMap].
type Map struct {
	// Ban is a pause that the API says is of every call.
	Ban gate.Pause

	// PerModel says that the API keeps its limits by model.
	PerModel bool

	// CountsOtherUnits says that some reported limit has counted something other than requests.
	CountsOtherUnits bool

	// StepsVersion changes whenever a call's steps may have, and GatesVersion whenever there is news of a gate for other processes.
	StepsVersion, GatesVersion int32

	// NewGates are the limits whose gates are newer than the requests in flight. The caller empties it.
	NewGates []*Limit

	families  []family  // the hidden limits, and then those that replies have named
	unlimited []Pattern // calls whose first replies named no limit
	pruneAt   int
	tests     testBudget
}

// NewMap returns a Map that knows nothing. Its one limit stands for any that is
// hidden, and watches every call so that a first refusal has something to go by.
func NewMap() Map {
	return Map{families: []family{{{Learned: new(learned.Limit), Within: Everything()}}}}
}

// A Step is one gate on a request's way.
type Step struct {
	Gate  gate.Gate
	Limit *Limit // nil if the gate covers the request by declaration

	// Guessed says that it is only a guess that the limit covers the request.
	// Tests says that the limit holds the request, so that sending it is a test.
	Guessed, Tests bool

	Taken  bool // the request has been charged
	spared bool // the reply showed that the request did not spend it
	Charge gate.Charge
	stated *gate.Limit // what the reply said of the limit
}

// Steps are all the gates on a request's way.
type Steps []Step

// At returns the step at a gate, or nil.
func (steps Steps) At(g gate.Gate) *Step {
	for i := range steps {
		if steps[i].Gate == g {
			return &steps[i]
		}
	}
	return nil
}

// Take charges the request, unless it has been.
func (s *Step) Take(d *gate.Demand, at gate.Moment) {
	if !s.Taken {
		s.Taken, s.Charge = true, s.Gate.Take(d, at)
	}
}

// AppendSteps appends a step for each limit that may cover a call.
func (m *Map) AppendSteps(steps []Step, c Call, k *Kind) []Step {
	for _, f := range m.families {
		if l, certainty := f.nearest(k); certainty != Exempt {
			steps = append(steps, Step{Gate: l.Gate(), Limit: l, Guessed: certainty == Guessed})
			if certainty == Known && l.example.Method == "" { // another process taught it
				l.setExample(&c)
			}
		}
	}
	if m.Ban.Until != 0 {
		steps = append(steps, Step{Gate: &m.Ban})
	}
	return steps
}

// All returns every limit.
func (m *Map) All() []*Limit { return slices.Concat(m.families...) }

// Size is how many limits there are.
func (m *Map) Size() (n int) {
	for _, f := range m.families {
		n += len(f)
	}
	return n
}

// Hidden returns the limits that are known only from refusals. The caller must not change the slice.
func (m *Map) Hidden() []*Limit { return m.families[0] }

// BlockedUntil is the end of the longest pause or spent budget.
func (m *Map) BlockedUntil(now gate.Time) gate.Time {
	until := m.Ban.Until
	for _, l := range m.All() {
		until = max(until, l.BlockedUntil(now))
	}
	return until
}

// Forget drops all that m knows.
func (m *Map) Forget() {
	for _, l := range m.All() {
		l.Pause = gate.Pause{} // requests may still be looking at it
	}
	version, gates := m.StepsVersion, m.GatesVersion
	*m = NewMap()
	m.StepsVersion, m.GatesVersion = version, gates
	m.noteGate(m.Hidden()[0])
}

// familyOf returns the index of the counters that go by a name, or -1.
func (m *Map) familyOf(stated *gate.Limit, model string) int {
	return slices.IndexFunc(m.families, func(f family) bool { return len(f) > 0 && f[0].is(stated, model) })
}

func (l *Limit) is(stated *gate.Limit, model string) bool {
	return l.Reported != nil && l.Model == model && l.Reported.Stated.Same(*stated)
}

// add adds a limit, which for a reported one must have been heard.
func (m *Map) add(l *Limit) *Limit {
	m.noteGate(l)
	m.CountsOtherUnits = m.CountsOtherUnits || l.Reported != nil && l.Reported.Stated.Unit != gate.UnitRequests
	if l.Learned != nil {
		m.families[0] = append(m.families[0], l)
	} else if i := m.familyOf(&l.Reported.Stated, l.Model); i >= 0 {
		m.families[i] = append(m.families[i], l)
	} else {
		m.families = append(m.families, family{l})
	}
	return l
}

// noteGate notes that l has a new gate.
func (m *Map) noteGate(l *Limit) {
	m.StepsVersion, m.GatesVersion, m.NewGates = m.StepsVersion+1, m.GatesVersion+1, append(m.NewGates, l)
}

// LateStep returns a step at l for a call that is in flight, if l may cover it. A counter
// that was split off for one kind of call is not guessed to cover another.
func (l *Limit) LateStep(k *Kind) (s Step, ok bool) {
	_, certainty := family{l}.nearest(k)
	return Step{Gate: l.Gate(), Limit: l, Guessed: certainty == Guessed}, certainty == Known || certainty == Guessed && l.Counter == 0
}

// remove drops the limits that match.
func (m *Map) remove(match func(*Limit) bool) {
	for i, f := range m.families {
		m.families[i] = slices.DeleteFunc(f, match)
	}
	named := slices.DeleteFunc(m.families[1:], func(f family) bool { return len(f) == 0 })
	m.families, m.StepsVersion = m.families[:1+len(named)], m.StepsVersion+1
}

// The limits that a Map keeps when it is pruned, and how many more if they are spent or paused.
const (
	keptLimits  = 256
	keptBlocked = 2048
)

// prune drops the limits that have gone longest unused, once there are many.
func (m *Map) prune(now gate.Time) {
	if m.Size() <= max(m.pruneAt, 2*keptLimits) {
		return
	}
	kept := map[*Limit]bool{}
	// Endless ids can each seem to have a counter of their own, and must not push out the other limits.
	order := func(a, b *Limit) int {
		return cmp.Or(cmp.Compare(min(a.Counter, 1), min(b.Counter, 1)), cmp.Compare(b.used, a.used))
	}
	for i, l := range slices.SortedFunc(slices.Values(m.All()), order) {
		if i < keptLimits || len(kept) < keptBlocked && l.BlockedUntil(now) > now {
			kept[l] = true
		}
	}
	m.remove(func(l *Limit) bool { return !kept[l] })
	m.pruneAt = m.Size() + keptLimits
}
