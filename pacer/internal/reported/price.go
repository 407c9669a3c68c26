package reported

import (
	"math"

	"github.com/ratepace/ratepace/pacer/internal/gate"
)

const (
	// roundingMargin is the part of a quota kept back, when costs are
	// estimated, for servers that round their counts.
	roundingMargin = 0.02

	// nearlyWhole is the part of its quota that a call larger than all of it waits
	// for, so that a refusal is final.
	nearlyWhole = 0.9
)

// A price learns what requests take from a count, where that is not simply 1.
type price struct {
	gate.Correction      // of estimates
	stated          bool // replies state each request's cost, and it is not always 1
	byUsage         bool // the count has shown that the API charges what is used, not what is asked for

	// Room for a stated cost is not always enough: other programs on the key may be about to spend
	// as much. After a refusal, so many more costs are kept in hand for each request in flight.
	deposit float64

	weights []shapeCost // of requests that are counted as several
	changed gate.Tick   // when one of those last did

	recent [recentCounts]countAt // a ring of the latest counts
	next   int
}

// of works out what d would cost.
func (p *price) of(d *gate.Demand, unit string) gate.Charge {
	c := d.Price(unit)
	if _, given := d.Cost[unit]; unit == gate.UnitRequests && !given {
		c.Estimated = c.Estimated || p.stated
		if !c.Estimated {
			c.Amount = p.find(d.Shape).cost()
		}
	}
	if c.Estimated {
		c.Amount *= p.Factor()
	}
	return c
}

// margin is what must be left beyond an estimated charge for it to be sent.
func (p *price) margin(c *gate.Charge, inFlight, quota float64) float64 {
	return gate.EstimateMargin*c.Amount + p.Margin()*inFlight + roundingMargin*quota + p.deposit*(c.Amount+inFlight)
}

// refused takes in a refusal.
func (p *price) refused() {
	const largestDeposit = 8
	if p.stated {
		p.deposit = min(2*p.deposit+1, largestDeposit)
	}
}

// correct learns from a success. fall is how far its count is below the last.
func (p *price) correct(o *observation, c *gate.Charge, fall float64) {
	shortfall := o.shortfall
	ceiling := missing(&o.Limit) + o.Quota*roundingMargin // no request cost more than all that is missing
	switch {
	case o.Cost > 0:
		p.deposit *= 0.999 // slowly, since it takes a refusal to learn again
		p.stated = p.stated || o.Cost != c.Nominal
		if !c.Estimated || o.first {
			shortfall = 0 // it is put down to other users of the key
		}
		// A stream's stated cost is an estimate, and the rest shows only in the count.
		p.Observe(c.Nominal, min(o.Cost+shortfall, max(ceiling, o.Cost)))
	case !c.Estimated:
	case o.Unit == gate.UnitPercent:
		// Nothing but the fall in the count says what a request costs, and a first reply shows none.
		if o.where == sameWindow || o.first {
			p.Observe(c.Nominal, fall)
		}
	case o.Quota == 0:
		p.Observe(c.Nominal, c.Amount+shortfall)
	default:
		p.byUsage = p.byUsage || ceiling < c.Nominal/2
		p.Observe(c.Nominal, min(c.Amount+shortfall, ceiling))
	}
}

// A shapeCost is how far the count falls for one shape of call. Other users of the key
// only ever add to that fall, and unevenly, so the smallest that keeps recurring is the cost.
type shapeCost struct {
	shape         gate.Shape
	smallest      float64
	times, larger int // that it has recurred, and that larger falls have come since
}

type countAt struct {
	remaining float64
	at        gate.Time
}

const (
	maxWeights   = 32 // further shapes replace the newest
	recentCounts = 8  // enough to hold a reply's neighbour among a pool's replies
	sameFalls    = 3  // how often the smallest fall must recur
	largerFalls  = 48 // how many larger ones in a row show that a cost has gone up
)

func (p *price) find(shape gate.Shape) *shapeCost {
	for i := range p.weights {
		if p.weights[i].shape == shape {
			return &p.weights[i]
		}
	}
	return nil
}

func (w *shapeCost) cost() float64 {
	if w == nil || w.times < sameFalls {
		return 1
	}
	return w.smallest
}

// weigh takes in a success, and reports whether it changed what its shape is taken to
// cost. explained says that others are known to be spending, so that a larger fall proves nothing.
func (p *price) weigh(o *observation, shape gate.Shape, refillRate float64, explained bool) (changed bool) {
	w := p.find(shape)
	if w == nil {
		p.weights = append(p.weights[:min(len(p.weights), maxWeights-1)], shapeCost{shape: shape})
		w = &p.weights[len(p.weights)-1]
	}
	before := w.cost()
	if o.fresh() && refillRate == 0 {
		p.recent = [recentCounts]countAt{}
	}
	fall, ok := p.fall(o, refillRate)
	if explained {
		fall = min(fall, before)
	}
	switch {
	case !ok || o.scattered:
	case w.times == 0 || fall < w.smallest || w.larger >= largerFalls:
		w.smallest, w.times, w.larger = fall, 1, 0
	case fall == w.smallest:
		w.times, w.larger = w.times+1, 0
	default:
		w.larger++
	}
	p.recent[p.next], p.next = countAt{o.Remaining, o.now}, (p.next+1)%recentCounts
	return w.cost() != before
}

// fall returns how far o's count is below the nearest one above it, allowing a little for a refill between them.
func (p *price) fall(o *observation, refillRate float64) (fall float64, ok bool) {
	above := countAt{math.Inf(1), o.now}
	// The quota was whole before o if it lacks only 1, or if a window has begun that is not merely presumed.
	if o.Quota > 0 && (missing(&o.Limit) == 1 || o.fresh() && (o.HasReset || o.first)) {
		above.remaining = o.Quota
	}
	for _, c := range p.recent {
		if c.remaining > o.Remaining && c.remaining < above.remaining {
			above = c
		}
	}
	apart := o.now.Sub(above.at).Seconds()
	fall = above.remaining - o.Remaining
	tolerable := fall / 8 // a cost that is out by this much does no harm
	if fall < 1 || math.IsInf(fall, 1) {
		return 0, false
	}
	return math.Round(fall + min(refillRate*apart, tolerable)), true
}
