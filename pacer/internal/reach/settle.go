package reach

import (
	"encoding/binary"
	"hash/fnv"
	"slices"
	"strings"
	"time"

	"github.com/ratepace/ratepace/pacer/internal/gate"
	"github.com/ratepace/ratepace/pacer/internal/reported"
)

// An Answer is the end of one attempt at a call.
type Answer struct {
	gate.Reply
	Call  Call
	Kind  *Kind
	Steps Steps // that the request took; Settle adds any that the reply names

	Limits                 []gate.Limit // as the reply states them, made safe to compute with
	RetryAfter, MinBackoff time.Duration

	// Of a refusal: whether waiting will not help, and what the API says that it covers.
	Final, Global, PerModel, PerRoute bool

	// Previous is when the same request was last refused, if it has been.
	Previous gate.Tick

	// First says that no call of its shape has been answered before.
	First bool

	// Lapsed is set by Settle if it takes a limit to have gone.
	Lapsed bool
}

// charge returns the step at l's gate, charging the request now if it was not known to draw on it.
func (a *Answer) charge(l *Limit) *Step {
	if a.Steps.At(l.Gate()) == nil {
		a.Steps = append(a.Steps, Step{Gate: l.Gate(), Limit: l})
		a.Steps[len(a.Steps)-1].Take(a.Demand, a.Sent)
	}
	return a.Steps.At(l.Gate())
}

// Settle learns from an answer which limits cover its call, and settles every step.
func (m *Map) Settle(a *Answer) (c Consequence) {
	if !m.PerModel {
		m.PerModel = a.Refused && a.PerModel || slices.ContainsFunc(a.Limits, CountsTokens)
	}
	if a.First && a.Served() && len(a.Limits) == 0 {
		m.unlimited = add(m.unlimited, Pattern{Kind: *a.Kind})
	}
	believed := true
	for i := range a.Limits {
		believed = m.hear(a, &a.Limits[i]) && believed
	}
	for i := range a.Steps {
		if s := &a.Steps[i]; s.Limit != nil && s.stated == nil && believed && a.Accepted() {
			m.miss(a, s)
		}
	}
	for i := range a.Steps {
		s := &a.Steps[i]
		reply := &a.Reply
		a.Limit = s.stated
		if s.spared && s.stated == nil {
			reply = &gate.Reply{Demand: a.Demand, Sent: a.Sent, At: a.At, Outcome: gate.Free}
		}
		s.Gate.Settle(&s.Charge, reply)
		if meter, ok := s.Gate.(*reported.Meter); ok && s.stated != nil && len(a.Limits) > 1 && a.Served() && a.hasRoom() {
			meter.SuspectStuck()
		}
	}

	switch {
	case a.Refused:
		c = m.refuse(a)
	case a.Outcome == gate.Overloaded:
		m.refuseHidden(a, 0)
	case a.RetryAfter > 0 && a.Outcome == gate.Served:
		m.pause(m.blame(a, a.RetryAfter), a, a.RetryAfter)
	}
	for i := range a.Steps {
		if s := &a.Steps[i]; s.Guessed {
			m.conclude(s, a)
		}
	}
	m.prune(a.At.Time)
	return c
}

// CountsTokens reports whether l is a limit on tokens, which APIs keep by model.
func CountsTokens(l gate.Limit) bool { return strings.HasSuffix(l.Unit, "tokens") }

// hasRoom reports whether some count in the reply is not spent.
func (a *Answer) hasRoom() bool {
	return slices.ContainsFunc(a.Limits, func(l gate.Limit) bool { return l.Remaining > 0 })
}

// hear finds the limit that a reply states, and weighs what its count shows of the call.
// It reports false if the statement is not to be believed.
func (m *Map) hear(a *Answer, stated *gate.Limit) (believed bool) {
	newAndSpent := stated.HasRemaining && stated.Remaining == 0 && !a.Refused && m.familyOf(stated, m.ModelOf(&a.Call)) < 0
	for i := range a.Steps {
		if l := a.Steps[i].Limit; l != nil && l.Reported != nil && l.Reported.SetsAside(stated, a.Refused, newAndSpent) {
			return false
		}
	}
	l, step := m.named(a, stated)
	evidence := reported.Follows
	if l != nil {
		evidence = l.compare(a, step, stated)
	}
	if evidence == reported.Impossible && l.coversOthers(a.Kind) {
		// The count follows the kind of call, so it is another counter of the same name.
		l.disown(a.Kind)
		if step != nil {
			step.spared = true
		}
		l = m.newReported(a, stated, counterID(l, a.Kind))
		evidence = reported.Follows
	} else if l == nil {
		l = m.newReported(a, stated, 0)
	}

	known, _ := l.of(a.Kind)
	paused := l.Pause.Until > a.At.Time // and then its kinds must stay held
	switch {
	case evidence == reported.Inconclusive && !a.Refused:
		if step != nil && step.Tests && a.Served() && (a.At.Time < step.Charge.AtSend.Reset || !stated.HasReset) {
			l.exclude(a.Kind) // served, though the count had nothing for it
			step.spared = true
		}
	case known == Known && (evidence != reported.Surprising || paused || !l.coversOthers(a.Kind)):
		// There is nothing new to learn.
	case evidence == reported.Follows || evidence == reported.Inconclusive || paused && a.Refused:
		m.include(l, a, agreeingCounts)
	case !paused:
		// The count may be this kind's alone, so it is only a guess again that it covers the others.
		l.In = slices.DeleteFunc(l.In, func(p Pattern) bool { return p != l.Within })
		m.include(l, a, agreeingCounts)
	}

	before := l.Gate()
	l.Reported.Hear(stated, a.Refused, a.At.Time)
	if l.Gate() != before {
		m.noteGate(l)
	}
	l.used, a.charge(l).stated = a.At.Tick, stated
	return true
}

// named returns the known limit that a reply states, and the request's step at it. Either may be nil.
func (m *Map) named(a *Answer, stated *gate.Limit) (*Limit, *Step) {
	model := m.ModelOf(&a.Call)
	i := m.familyOf(stated, model)
	if i < 0 {
		return nil, nil
	}
	l, _ := m.families[i].nearest(a.Kind)
	if l == nil { // the limit covers more than its dialect suggests
		l = m.families[i][0]
		l.Within.Wild |= l.Within.differs(a.Kind)
	}
	var step *Step
	for j := range a.Steps {
		if s := &a.Steps[j]; s.Gate == l.Gate() {
			step = s
		} else if s.Limit != nil && s.Limit != l && s.Limit.is(stated, model) {
			s.spared = true
		}
	}
	return l, step
}

// ModelOf returns c's model if the API keeps its limits by model, and otherwise "".
func (m *Map) ModelOf(c *Call) string {
	if m.PerModel {
		return c.Model
	}
	return ""
}

func (l *Limit) compare(a *Answer, step *Step, stated *gate.Limit) reported.Evidence {
	meter := l.Reported.Meter()
	if meter == nil || !stated.HasRemaining {
		return reported.Follows // with no count to go by, a limit covers the calls whose replies name it
	}
	a.Limit = stated
	if step == nil {
		return meter.Compare(nil, &a.Reply)
	}
	return meter.Compare(&step.Charge, &a.Reply)
}

// coversOthers reports whether l is known to cover any call but k.
func (l *Limit) coversOthers(k *Kind) bool {
	return slices.ContainsFunc(l.In, func(p Pattern) bool { return p.Wild != 0 || p.Kind != *k })
}

// disown leaves l with only the calls that are not like k, now that k has a counter of its own.
func (l *Limit) disown(k *Kind) {
	l.In = slices.DeleteFunc(l.In, func(p Pattern) bool { return p.differs(k) == 0 })
	l.testsPassed++
}

// counterID names the counter that k has apart from l, alike in every process. It leaves
// out an item's id at the end of the path.
func counterID(l *Limit, k *Kind) uint64 {
	id, last := *k, k.lastSegment()
	if slices.ContainsFunc(l.In, func(p Pattern) bool { return p.differs(k)&^last != 0 }) {
		for i := range id {
			if last&(1<<i) != 0 {
				id[i] = 0
			}
		}
	}
	h := fnv.New64a()
	_ = binary.Write(h, binary.BigEndian, id) // a hash takes any write
	return h.Sum64()
}

// newCounter returns a reported limit that nothing is known of, and that is yet to be added.
func (m *Map) newCounter(model string, counter uint64) *Limit {
	l := &Limit{Reported: new(reported.Limit), Within: Everything(), Model: model, Counter: counter}
	if m.PerModel {
		l.Within = l.Within.fix(&Kind{featureModel: hash(model)}, featureModel)
	}
	return l
}

func (m *Map) newReported(a *Answer, stated *gate.Limit, counter uint64) *Limit {
	l := m.newCounter(m.ModelOf(&a.Call), counter)
	if stated.Narrow {
		l.Within = l.Within.fix(a.Kind, firstSegment)
	}
	if stated.Narrow && hash(stated.Name) == a.Kind[firstSegment] {
		l.In = []Pattern{l.Within} // as GitHub's search covers /search/
	}
	l.Reported.Hear(stated, a.Refused, a.At.Time)
	if counter == 0 && l.Reported.NamedEarly {
		m.excludeAnswered(l)
	}
	m.include(l, a, agreeingCounts)
	return m.add(l)
}

// excludeAnswered frees of a new limit the calls whose replies have named only other limits, or none.
func (m *Map) excludeAnswered(l *Limit) {
	answered := slices.Clone(m.unlimited)
	for _, f := range m.families[1:] {
		answered = append(answered, f[0].In...)
	}
	for _, p := range answered {
		if p.Wild == 0 && l.Within.differs(&p.Kind) == 0 {
			l.exclude(&p.Kind)
		}
	}
}

func (m *Map) include(l *Limit, a *Answer, agree int) {
	l.include(a.Kind, agree)
	l.setExample(&a.Call)
	m.StepsVersion++
}

// miss takes in an accepted call whose reply says nothing of a step's limit.
func (m *Map) miss(a *Answer, s *Step) {
	l := s.Limit
	mayLapse := l.Reported != nil && !s.Guessed
	if mayLapse && l.Reported.Overdrawn(a.At.Time) {
		m.lapse(a, l) // the server accepted a call that the count had no room for
		return
	}
	if s.spared || !a.Served() {
		return
	}
	// Silence shows that a call is free only if the limit's own calls are told of it.
	if announced := l.Reported != nil && !l.Reported.Unannounced(); s.Tests || announced && !l.holdsExactly(a.Kind) {
		l.exclude(a.Kind)
		s.spared = s.Guessed
		m.StepsVersion++
	}
	switch before := l.Gate(); {
	case !mayLapse:
	case l.Reported.Miss(a.At.Time):
		m.lapse(a, l)
	case l.Gate() != before:
		a.charge(l)
		m.noteGate(l)
	case !l.Reported.Unannounced() && l.Reported.Silent > 0:
		m.GatesVersion++ // so that other processes hear that it is lapsing
	}
}

func (m *Map) lapse(a *Answer, l *Limit) {
	m.remove(func(other *Limit) bool { return other == l })
	a.Lapsed = true
}

// holdsExactly reports whether k itself was seen to be covered.
func (c *Coverage) holdsExactly(k *Kind) bool { return slices.Contains(c.In, Pattern{Kind: *k}) }
