package reported

import (
	"time"

	"github.com/ratepace/ratepace/pacer/internal/gate"
)

// A classifier picks a limit's [refill] model from its replies, and gives up one
// that they disprove. With no evidence it picks [fixed], which is safe for any limiter.
type classifier struct {
	bucketSetbacks, slidingSetbacks setbacks // refusals of requests that were sent on the strength of each model
	bucketRuledOut                  bool     // two replies could not have come from the same bucket
	policyMisfit                    bool     // some reply could not have come from a bucket that fills once a window

	windowsWithoutSign int // since the last sign of a sliding window

	// fullest is the reply with the least missing, since the reset last passed.
	fullest struct {
		missing float64
		reset   time.Duration
		until   gate.Time
	}
}

// choose returns the model that suits o. That is w's own unless o is
// evidence for another. Where there is evidence for two, the earlier case below wins.
func (c *classifier) choose(o *observation, w *window) refill {
	if !o.HasReset {
		return keepOrNew[untimed](w.model)
	}
	c.testBucket(o)
	_, isBucket := w.model.(*bucket)
	misled := o.misled && !o.shared
	if misled && isBucket {
		c.bucketSetbacks.add(o.now)
	} else if misled { // the other model that has a rate
		c.slidingSetbacks.add(o.now)
	}
	bucketAllowed := !c.bucketRuledOut && !c.bucketSetbacks.resting(o.now)
	switch {
	case bucketAllowed && o.Refill == gate.RefillContinuous && o.Quota > 0:
		return keepOrNew[bucket](w.model)
	case misled, o.scattered, o.first: // which rules out every model below
	case bucketAllowed && (isBucket || resetFollowsCount(o)):
		return keepOrNew[bucket](w.model)
	case !c.slidingSetbacks.resting(o.now) && c.looksSliding(o, w):
		return keepOrNew[sliding](w.model)
	}
	return keepOrNew[fixed](w.model)
}

// keepOrNew returns current if it is an M, and otherwise a new M. M may be any type whose pointer is a refill.
func keepOrNew[M any, P interface {
	*M
	refill
}](current refill) refill {
	if _, ok := current.(P); ok {
		return current
	}
	return P(new(M))
}

// setbacks counts the times that a guess has proved wrong. They may have come from a passing
// trouble, so the guess is tried again after a rest, which doubles each time.
type setbacks struct {
	count int
	last  gate.Time
}

func (s *setbacks) add(now gate.Time) {
	if !s.resting(now) {
		s.count, s.last = s.count+1, now
	}
}

// resting reports whether the guess is to be left alone for now.
func (s *setbacks) resting(now gate.Time) bool {
	const (
		tolerated     = 1
		firstRest     = 3 * time.Minute // leaves time to be at full pace within five minutes of a trouble
		mostDoublings = 10              // about two days
	)
	return s.count > tolerated && now.Sub(s.last) < firstRest<<min(s.count-tolerated-1, mostDoublings)
}

// mayBeBucket reports whether l's dialect or policy suggests a bucket, and nothing has ruled one out.
func (c *classifier) mayBeBucket(l *gate.Limit) bool {
	return l.Refill == gate.RefillContinuous && !c.bucketRuledOut || l.Window > 0 && !c.policyMisfit
}

// testBucket looks for what no bucket does, whatever its dialect says: a bucket's
// time to fill grows in proportion to what is missing from it.
func (c *classifier) testBucket(o *observation) {
	c.policyMisfit = c.policyMisfit || !fitsBucket(&o.Limit)
	if o.Quota == 0 || o.refused {
		return
	}
	a, lacks := &c.fullest, missing(&o.Limit)
	if lacks <= a.missing || o.now > a.until {
		a.missing, a.reset, a.until = lacks, o.Reset, o.end.late
		return
	}
	rounding := 1 + o.Quota*roundingMargin
	least := (a.reset - precision(&o.Limit)).Seconds() * (lacks - rounding) / (a.missing + rounding)
	// Half leaves room for a bucket whose replies come out of order.
	c.bucketRuledOut = c.bucketRuledOut || o.Remaining >= 1 && (o.Reset+precision(&o.Limit)).Seconds() < least/2
}

// resetFollowsCount reports whether the reset moved later as the count fell, well
// before it was due, as it does when it means "full".
func resetFollowsCount(o *observation) bool {
	return o.where == nextWindow && o.beforeReset && o.fell && !o.refused && !o.jumped &&
		o.Quota > 0 && fitsBucket(&o.Limit) && o.Refill != gate.RefillAtReset
}

// overtakenInBucket is [resetFollowsCount] for the replies to a burst that come last first. o then seems
// to be of a past window, but its reset is still to come, and its count is the higher.
func (c *classifier) overtakenInBucket(o *observation, w *window) bool {
	fits := o.Window > 0 && o.Quota > 0 && o.Refill != gate.RefillAtReset && fitsBucket(&o.Limit)
	return fits && !c.policyMisfit && !c.bucketRuledOut && c.bucketSetbacks.count == 0 && !o.refused &&
		o.end.early > o.now.Add(time.Second) && o.Remaining > w.stated.Remaining
}
