package reach

import (
	"slices"
	"time"

	"github.com/ratepace/ratepace/pacer/internal/gate"
	"github.com/ratepace/ratepace/pacer/internal/learned"
	"github.com/ratepace/ratepace/pacer/internal/reported"
)

// A Consequence is what follows from a refusal for the request itself.
type Consequence struct {
	Pause    *gate.Pause     // that the server asked it to sit out, or nil
	Backoff  time.Duration   // that it must sit out for want of one
	Reopened <-chan struct{} // ends that backoff early; may be nil
	Futile   bool            // it is larger than a whole quota
}

// refuse puts a refusal down to the counts that were too low for the request, or else to a hidden limit.
func (m *Map) refuse(a *Answer) (c Consequence) {
	var short []*Step
	for i := range a.Steps {
		s := &a.Steps[i]
		if meter, ok := s.Gate.(*reported.Meter); ok && s.stated != nil && s.stated.HasRemaining {
			lacks, futile := meter.Lacks(&s.Charge, a.Demand)
			c.Futile = c.Futile || futile
			if lacks {
				short = append(short, s)
			}
		}
	}
	if c.Futile || a.Final && a.RetryAfter == 0 {
		return c
	}

	var named gate.Time
	if a.RetryAfter > 0 {
		named = a.At.Time.Add(a.RetryAfter)
	}
	timed, wait := false, a.RetryAfter
	for _, s := range short {
		timed = s.Gate.(*reported.Meter).Refused(&s.Charge, named) || timed
	}
	if wait == 0 && !timed {
		wait = a.MinBackoff
	}
	for _, s := range short {
		c.Pause = m.pause(s.Limit, a, wait)
	}
	if len(short) == 0 {
		c, timed = m.refuseHidden(a, wait)
	}
	const lostRaces = 4
	if wait == 0 && !timed {
		c.Backoff = learned.Backoff(a.Demand.Resends+1, a.Random)
	} else if len(short) > 0 && a.Demand.Resends >= lostRaces {
		// Others keep getting to the quota first, and short windows would soon use up its tries.
		c.Backoff = learned.Backoff(a.Demand.Resends+2-lostRaces, a.Random)
	}
	if reset := a.lowCountResets(); wait == 0 && len(short) == 0 && a.Demand.Resends > lostRaces && reset > c.Backoff {
		// Backing off has not helped, so the request probably costs more than is left.
		c.Backoff, c.Reopened = reset, nil
	}
	return c
}

// lowCountResets returns the wait until the reply's low counts have reset, of those that the request can wait for.
func (a *Answer) lowCountResets() (wait time.Duration) {
	const costliest = 100 // few APIs charge more for a request without saying so
	for _, l := range a.Limits {
		if reset := l.Reset + time.Second; l.HasRemaining && l.Remaining < min(l.Quota/2, costliest) && reset < a.Demand.Patience {
			wait = max(wait, reset)
		}
	}
	return wait
}

// refuseHidden learns from a refusal that no count explains, or from a fault that says the server has
// too much to do. It reports whether the hidden limit will make the request back off.
func (m *Map) refuseHidden(a *Answer, wait time.Duration) (c Consequence, backsOff bool) {
	l := m.blame(a, wait)
	c.Pause = m.pause(l, a, wait)
	if a.Steps.At(l.Learned) == nil {
		l.Learned.Settle(&a.charge(l).Charge, &a.Reply)
	}
	backsOff = l.Learned.Refuse(&a.charge(l).Charge, learned.Refusal{Reply: &a.Reply, Asked: wait, Previous: a.Previous})
	c.Reopened = l.Learned.Reopened()
	return c, backsOff
}

// pause holds the calls that l covers for as long as the server asked, and returns that pause.
func (m *Map) pause(l *Limit, a *Answer, wait time.Duration) *gate.Pause {
	if wait == 0 {
		return nil
	}
	p := &l.Pause
	if a.Refused && a.Global {
		p = &m.Ban
	}
	p.Extend(a.At.Time.Add(wait))
	if known, _ := l.of(a.Kind); known != Known {
		m.include(l, a, agreeingCounts)
	}
	l.asked = wait
	if !m.tests.sawPause && l.Learned != nil {
		m.tests.sawPause, l.respectedUntil = true, a.At.Time.Add(min(wait+testWait, respectWait))
	}
	m.StepsVersion++
	return p
}

// lessonLasts is how long it stays known that a hidden limit covers several kinds of call.
// They may only have been refused together by chance, and nothing else would show that.
const lessonLasts = 10 * time.Minute

// blame returns the hidden limit that turned a call away, and notes that it covers the call.
func (m *Map) blame(a *Answer, wait time.Duration) *Limit {
	within, now := Everything(), a.At.Time
	if a.PerRoute {
		within = routeOf(a.Call)
	} else if m.PerModel {
		within = within.fix(a.Kind, featureModel)
	}
	l, certainty := family(m.Hidden()).nearest(a.Kind)
	if certainty == Known && a.Previous != 0 && a.Previous < l.lastGuessSent && l.lastGuessSent < a.Sent.Tick {
		// Another kind was served between two refusals of this request, which is as good as a test.
		if served, _ := l.of(&l.lastGuess); served == Guessed {
			l.exclude(&l.lastGuess)
			m.StepsVersion++
		}
	}
	if certainty != Known {
		agreeing := slices.IndexFunc(m.Hidden(), func(other *Limit) bool { return other.Within.equal(&within) && other.agrees(wait, now) })
		switch {
		case agreeing >= 0:
			l = m.Hidden()[agreeing]
		case certainty == Exempt || l.refusing(now) || len(l.In) > 0 && !l.Within.equal(&within):
			l = m.add(&Limit{Learned: new(learned.Limit)})
		}
		l.Within, l.Model = within, m.ModelOf(&a.Call)
	}
	if !l.refusing(now) && (wait > time.Minute || now.Sub(l.narrowed) > lessonLasts) {
		item := a.Kind.lastSegment()
		l.In = slices.DeleteFunc(l.In, func(p Pattern) bool { return p.Wild != item || p.differs(a.Kind) != 0 })
		l.narrowed = now
	}
	if known, _ := l.of(a.Kind); known != Known {
		m.include(l, a, agreeingRefusals)
	}
	l.used = a.At.Tick
	return l
}

// refusing reports whether a hidden limit is turning calls away now, as far as is known.
func (l *Limit) refusing(now gate.Time) bool { return l.PausedUntil() > now }

// agrees reports whether a refusal that asks for such a wait could come from the same limit as l's last.
func (l *Limit) agrees(wait time.Duration, now gate.Time) bool {
	const rounding = 2 * time.Second
	if wait == 0 {
		return l.Pause.Until <= now && l.refusing(now)
	}
	return l.Pause.Until > now && (wait == l.asked || l.Pause.Until.Sub(now.Add(wait)).Abs() <= rounding)
}
