package gate

import "cmp"

// A Correction scales estimated costs by what recent requests really cost.
type Correction struct {
	nominal, actual float64 // decaying sums
	samples         float64
	assumed         float64 // the factor until there is a sample, or zero
}

// EstimateMargin is how far short a well-tested estimate is allowed to fall.
const EstimateMargin = 0.25

// Observe takes in what a request was estimated at, and what it cost.
func (c *Correction) Observe(nominal, actual float64) {
	const keep = 0.9 // so about the last ten requests have a say
	c.samples++
	c.nominal, c.actual = c.nominal*keep+nominal, c.actual*keep+actual
}

// Add takes in a cost that belongs to requests already observed.
func (c *Correction) Add(actual float64) { c.actual += actual }

// Assume starts from a factor that another Correction measured, unless that is zero.
func (c *Correction) Assume(factor float64) { c.assumed = cmp.Or(factor, c.assumed) }

// Measured is [Correction.Factor], or zero if nothing has shown what that is.
func (c *Correction) Measured() float64 {
	if c.nominal < Epsilon {
		return c.assumed
	}
	const least = 1e-5 // no request is taken to be free
	return max(c.actual/c.nominal, least)
}

// Factor turns a nominal cost into the likely one.
func (c *Correction) Factor() float64 { return cmp.Or(c.Measured(), 1) }

// Margin is how far short estimates may be falling: far, until a few dozen replies have tested them.
func (c *Correction) Margin() float64 {
	const untested, halvedAfter = 2, 30
	return EstimateMargin + untested/(1+c.samples/halvedAfter)
}
