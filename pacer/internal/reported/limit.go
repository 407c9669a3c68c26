package reported

import (
	"cmp"
	"time"

	"github.com/ratepace/ratepace/pacer/internal/declared"
	"github.com/ratepace/ratepace/pacer/internal/gate"
)

// A Limit is a limit that replies have named. It picks the gate that suits what they
// say: a [Meter] for a count, a quota of the pacer's own counting for a policy with no
// count, or a cap for requests in flight.
type Limit struct {
	Stated gate.Limit // by the latest reply that named it
	Gate   gate.Gate

	meter  *Meter
	policy *declared.Quota

	missedAt gate.Time // when the last success left it out
	setAside int       // reports in a row that were set aside

	// Refused says that the limit has refused a request. Some servers name a limit only when it is
	// spent, or nearly. Once such a limit has refused one, it is paced as a policy whenever it goes unmentioned.
	Refused bool

	// Silent is how many successes in a row have left the limit out.
	Silent int

	// NamedEarly says that a reply has named the limit while most of it was left.
	NamedEarly bool
}

// maxSilence is how many successes in a row may leave a limit out before it lapses.
const maxSilence = 4

// Label is what to call the limit in front of people.
func (l *Limit) Label() string { return cmp.Or(l.Stated.Name, l.Stated.Unit) }

// Meter returns the limit's gate if that is a Meter, and otherwise nil.
func (l *Limit) Meter() *Meter {
	m, _ := l.Gate.(*Meter)
	return m
}

// Unannounced reports whether the limit binds calls whose replies leave it out.
func (l *Limit) Unannounced() bool { return l.Refused && !l.NamedEarly }

// SetsAside reports whether to set aside a report that goes against all before it.
// The next requests check it: it is believed if a few in a row agree, or if one is refused.
//
// newAndSpent says that no reply has given this quota before, and that none of it is left. Such a report is checked
// against l even if only its quota tells it from l, since the plan may have changed.
func (l *Limit) SetsAside(stated *gate.Limit, refused, newAndSpent bool) bool {
	named := &l.Stated
	otherSize := stated.Name == "" && stated.Quota != 0 && stated.Quota != named.Quota && !newAndSpent
	if stated.Name != named.Name || stated.Unit != named.Unit || stated.Partition != named.Partition ||
		stated.Window != 0 && stated.Window != named.Window || otherSize {
		return false // it is of another limit, even allowing for what it leaves out
	}
	l.setAside++
	if l.Meter() == nil || !l.meter.contradicts(stated) || l.setAside > maxSilence || l.setAside > 1 && refused {
		l.setAside = 0
	}
	return l.setAside > 0
}

// Hear takes in a reply's word on the limit, ahead of the settling of its charge.
func (l *Limit) Hear(stated *gate.Limit, refused bool, now gate.Time) {
	l.Stated, l.Silent = *stated, 0
	l.Refused = l.Refused || refused && stated.Quota > 0 && stated.HasRemaining && stated.Remaining < 1
	l.NamedEarly = l.NamedEarly || !refused && stated.HasRemaining && stated.Remaining > stated.Quota/2
	switch {
	case stated.Unit == gate.UnitConcurrent:
		if l.Gate == nil {
			l.Gate = gate.NewCap(*stated, gate.SourceReported)
		}
	case stated.HasRemaining:
		if l.meter == nil {
			l.meter = NewMeter(*stated)
		}
		l.Gate = l.meter
	case l.meter == nil || now >= l.meter.Resume(): // a count stands until its reset
		l.usePolicy(stated.Window, gate.SourceReported)
	}
}

func (l *Limit) usePolicy(window time.Duration, source gate.Source) {
	if l.policy == nil || l.policy.Period() < window {
		stated := l.Stated
		stated.Window = window
		l.policy = declared.NewQuota(stated, source)
	}
	l.policy.Resize(l.Stated.Quota)
	l.Gate = l.policy
}

// Overdrawn reports whether more has been sent than the count allows before its reset.
func (l *Limit) Overdrawn(now gate.Time) bool {
	m := l.Meter()
	return m != nil && m.left < 0 && now < m.reset.span.early && !l.Unannounced()
}

// Miss notes a success that left the limit out, and reports whether the limit has lapsed.
func (l *Limit) Miss(now gate.Time) (lapsed bool) {
	if l.meter != nil && now <= l.meter.Resume() && l.meter.Resume().Sub(now) <= gate.LongestGuess && !l.Unannounced() {
		return false // the count stands until a reset that is near
	}
	l.Silent++
	if !l.Unannounced() {
		return l.Silent >= maxSilence || l.meter != nil && l.meter.unanswered()+1 >= l.meter.quota
	}
	if m := l.Meter(); m != nil {
		const calendarDay = 24 * time.Hour
		l.usePolicy(m.Period(), gate.SourceLearned)
		if m.stated.Refill == gate.RefillAtReset && m.stated.Window == calendarDay {
			l.policy.ResetAt = m.Resume().Add(-calendarDay)
		} else {
			l.policy.Drain(now)
		}
	}
	const quotas = 100 // of silence, after which the limit has probably gone
	lapsed = float64(l.Silent) >= quotas*l.Stated.Quota
	if l.meter != nil && l.Stated.Window == 0 {
		// Its window was taken from one reset, which may have been a penalty's. So a new batch starts afresh.
		const betweenBatches = 10 * time.Minute
		lapsed = lapsed || now.Sub(max(l.missedAt, l.meter.Resume())) > max(2*l.meter.Period(), betweenBatches)
	}
	l.missedAt = now
	return lapsed
}
