package pacer

// learnCost corrects estimates by one reply, whose count was lower than expected
// by shortfall.
func (m *meter) learnCost(l Limit, c charge, shortfall float64, first bool) {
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
	margin := estimateMargin*max(c.amount, c.nominal) + m.scale.doubt()*m.inFlight + roundingMargin*m.quota
	return max(c.amount, min(c.amount+margin, m.quota))
}

// A scale corrects estimated costs by what the headers showed of recent ones.
type scale struct {
	nominal, actual float64 // decaying sums
	samples         float64
	reported        bool // the API states each request's cost, and it is not always 1
}

func (s *scale) observe(nominal, actual float64) {
	const keep = 0.9
	s.samples++
	s.nominal = s.nominal*keep + nominal
	s.actual = s.actual*keep + actual
}

// doubt is how far short estimates may be falling: far, until replies have
// tested a few dozen.
func (s *scale) doubt() float64 { return estimateMargin + 2/(1+s.samples/30) }

func (s *scale) factor() float64 {
	if s.nominal < epsilon {
		return 1
	}
	return max(s.actual/s.nominal, 0.01)
}
