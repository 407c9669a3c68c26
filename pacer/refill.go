package pacer

import (
	"cmp"
	"time"
)

// A refillKind is what the pacer believes about how a limit's quota returns.
type refillKind int

const (
	// atReset gives nothing back before the reset. It is the safe assumption.
	atReset refillKind = iota

	// suspected is a limit whose reset once brought little back. It may be
	// sliding, or others may have got there first, so the pacer looks for a
	// rise in the count but does not spend on the strength of it.
	suspected

	// sliding gives back the previous window's spending over the current one.
	sliding

	// bucket gives back all spending steadily, and its reset is when it is full.
	bucket
)

// A refill tracks how quota returns between replies.
type refill struct {
	kind     refillKind
	disproof int  // refusals that contradicted an inferred kind
	misfit   bool // some reply could not have come from a bucket

	rate  float64 // units a second that can be counted on
	until time.Time

	spentBefore float64 // count.spent before the current window
}

// maxDisproof is how often an inference may prove wrong before it is given up.
const maxDisproof = 2

// infer learns from one reply how m refills. It runs before the reply changes
// m.reset and m.stated.
func (m *meter) infer(l Limit, c charge, end interval, where placement, first, refused bool, sent, now time.Time) {
	f := &m.refill
	f.misfit = f.misfit || !fitsBucket(l)
	lastWindow := m.spent - f.spentBefore
	if where == nextWindow {
		f.spentBefore = m.spent - m.unanswered() - c.amount
	}
	// carried is what is missing from the count that this window's spending
	// does not explain.
	carried := m.quota - l.Remaining - (m.spent - f.spentBefore)
	// An absolute reset can seem a second later than it is, hence the margin.
	before := func(reset time.Time) bool { return now.Add(time.Second).Before(reset) }

	switch {
	case !l.HasReset || l.Quota == 0 || l.Refill == RefillAtReset:
		f.kind = atReset
	case l.Refill == RefillContinuous:
		f.kind = bucket
	case refused && f.rate > 0 && !m.share.shared():
		f.kind = atReset
		f.disproof++
	case first || f.kind == bucket || f.disproof >= maxDisproof:
	case where == nextWindow && before(m.reset.firstEarly):
		// The reset moved before it was due, as it does when it means "full".
		if !refused && l.Remaining < m.stated.Remaining && fitsBucket(l) {
			f.kind = bucket
		}
	case where == sameWindow && before(c.early) && l.Remaining > c.remaining:
		f.kind = sliding
	case where == nextWindow && now.Sub(m.reset.resume) < m.period()/2:
		m.reset.rolled = true
		fresh := end.late.Sub(m.reset.span.late) >= m.period()*7/10 // a whole window, not a log's next entry
		if f.kind == atReset && fresh && carried > max(m.quota*0.6, 2) {
			f.kind = suspected
		} else if f.kind == suspected && !fresh || lastWindow > m.quota/2 && (carried < 1 || m.share.shared() && carried < m.quota/4) {
			f.kind = atReset
		}
	}

	// A whole count hides a fraction of a unit, so one less is sure to be missing.
	switch {
	case f.kind == bucket:
		if rate := bucketRate(l, sent, end); !refused && rate > 0 && (l.Remaining >= 1 || f.rate == 0 || rate < 2*f.rate) {
			// Some servers report the next unit, not the last, once empty.
			f.rate = rate
		}
		f.until = never
	case f.kind == sliding && carried > 1:
		f.rate, f.until = (carried-1)/end.late.Sub(sent).Seconds(), end.late
	default:
		f.rate = 0
	}
}

// fitsBucket reports whether l could describe a bucket that refills its quota
// once a window and resets when full.
func fitsBucket(l Limit) bool {
	if l.Window == 0 {
		return true
	}
	unit := l.Window.Seconds() / l.Quota
	slack := cmp.Or(l.Precision, time.Second).Seconds()
	toFull := (l.Quota - l.Remaining) * unit
	return l.Reset.Seconds() >= toFull-unit-slack && l.Reset.Seconds() <= toFull+slack
}

// bucketRate is the least rate at which the bucket that l describes refills.
func bucketRate(l Limit, sent time.Time, end interval) float64 {
	if l.Window > 0 && fitsBucket(l) {
		return l.Quota / l.Window.Seconds()
	}
	// A precise reset is a delay, measured together with the count. Any other
	// may be an instant, with a count as old as the request.
	toFull := end.late.Sub(sent)
	if l.Precision > 0 {
		toFull = l.Reset + l.Precision
	}
	rate := (l.Quota - l.Remaining - 1) / toFull.Seconds()
	if l.Window > 0 {
		rate = min(rate, l.Quota/l.Window.Seconds())
	}
	return rate
}

// afterReset is how long past its reset a spent limit needs to fit amount.
func (m *meter) afterReset(amount float64) time.Duration {
	units := 0.0
	switch {
	case m.share.lean > 0:
		units = 2 * m.share.lean
	case m.refill.kind == suspected:
		units = 3 // so that one is left to look for a rise with
	case m.refill.kind == sliding:
		units = 1.25
	}
	if units == 0 {
		return 0
	}
	return min(m.timeFor(units*amount*m.share.weight()), max(m.period()/4, m.timeFor(1.25*amount)))
}
