package pacer

import "math"

// learnCost explains a count that fell further than expected. If the request's
// cost was an estimate, the estimate was low. If it was exact, someone else is
// spending too.
func (m *meter) learnCost(l Limit, c charge, shortfall float64, first bool) {
	if c.exact {
		m.share.observe(c.amount, shortfall, m.quota)
	}
	used := m.quota - l.Remaining
	switch {
	case l.Cost > 0:
		m.scale.reported = m.scale.reported || l.Cost != c.nominal
		m.scale.observe(c.nominal, l.Cost)
	case c.exact:
	case first && used > c.amount && used < 4*c.amount:
		// The limit was probably untouched, so all of this is one request.
		m.scale.observe(c.nominal, used)
	case l.Quota > 0:
		// No request cost more than all that is missing.
		m.scale.observe(c.nominal, min(c.amount+shortfall, used+m.quota*roundingMargin))
	default:
		m.scale.observe(c.nominal, c.amount+shortfall)
	}
}

const (
	// roundingMargin is the part of a quota kept back, when costs are
	// estimated, for servers that round their counts.
	roundingMargin = 0.02

	// estimateMargin is how far short an estimate is allowed to fall.
	estimateMargin = 0.25
)

// need is how much must be available for c to be sent.
func (m *meter) need(c charge) float64 {
	if m.oversized(c) {
		// It gets its one try against a nearly whole quota, so that a refusal is final.
		return m.quota * 0.9
	}
	if c.exact {
		return c.amount
	}
	margin := estimateMargin*(c.amount+m.inFlight) + roundingMargin*m.quota
	return max(c.amount, min(c.amount+margin, m.quota))
}

// A scale corrects estimated costs by what the headers showed of recent ones.
type scale struct {
	nominal, actual float64 // decaying sums
	reported        bool    // the API states each request's cost, and it is not always 1
}

func (s *scale) observe(nominal, actual float64) {
	const keep = 0.9
	s.nominal = s.nominal*keep + nominal
	s.actual = s.actual*keep + actual
}

func (s *scale) factor() float64 {
	if s.nominal < epsilon {
		return 1
	}
	return max(s.actual/s.nominal, 0.01)
}

// A share measures this client's part in the spending of a limit, over about
// the last quota's worth.
type share struct {
	mine, others float64
	sightings    float64 // replies that showed others' spending
}

func (s *share) observe(mine, others, quota float64) {
	if others == 0 && s.others == 0 {
		s.mine = min(s.mine+mine, quota/8)
		return
	}
	keep := math.Exp(-(mine + others) / max(quota, 20))
	s.mine, s.others = s.mine*keep+mine, s.others*keep+others
	s.sightings *= keep
	if others > 0 {
		s.sightings++
	}
	if s.sightings < 0.05 {
		*s = share{mine: s.mine}
	}
}

// shared reports whether others are spending. One drop is not yet a rate.
func (s *share) shared() bool { return s.sightings > 1 }

// weight is how far the count falls for each unit that this client spends.
func (s *share) weight() float64 {
	if !s.shared() {
		return 1
	}
	const most = 64
	return min(1+s.others/max(s.mine, epsilon), most)
}
