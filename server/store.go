package server

import (
	"context"
	"math/bits"
	"time"
)

// A Store keeps counts. It must be safe for concurrent use.
type Store interface {
	// Count applies an attempt's charges in one atomic step, on the store's
	// own clock, and fills in the Used and Reset of each.
	//
	// Every fixed window is charged. The token buckets are charged only if all
	// the charges fit; see [Charge].
	//
	// Count must return soon even if its backend does not, and must not give up
	// because ctx is cancelled, or a client could go uncounted by hanging up.
	// It must not keep the charges. After an error they are disregarded.
	Count(ctx context.Context, a Attempt) error
}

// An Attempt is one request, as a [Store] sees it.
type Attempt struct {
	Caller  Caller
	Charges []Charge // one for each policy that covers the request
}

// A Charge is what an [Attempt] asks of one policy. The attempt's Caller, with
// Policy, Algorithm and Window, identifies a counter.
//
// A fixed window's counter is the units used so far. The charge fits if
// Used+Cost <= Quota, and adds Cost to the counter.
//
// A token bucket's counter is the moment when it will be full again (the
// generic cell rate algorithm). The charge fits if Reset+Refill() <= Window,
// and puts that moment off by Refill().
//
// A charge with no Cost always fits, and only reads its counter.
type Charge struct {
	Policy    string
	Algorithm Algorithm
	Window    time.Duration
	Quota     int64 // from 1 to 10^15 - 1
	Cost      int64 // from 0 to Quota

	// Used and Reset are set by the Store, and describe the counter as it was
	// before this charge. Used is for fixed windows alone, and may stop rising
	// once it passes the largest possible Quota. Reset is the time until the
	// window ends, or until the bucket is full.
	Used  int64
	Reset time.Duration
}

// Refill returns the time that a token bucket takes to earn the cost back.
func (c *Charge) Refill() time.Duration {
	// Rounding down lets every unit that is said to remain be spent.
	return time.Duration(scale(c.Cost, int64(c.Window), c.Quota))
}

func (c *Charge) fits() bool {
	switch {
	case c.Cost == 0:
		return true
	case c.Algorithm == TokenBucket:
		return c.Reset+c.Refill() <= c.Window
	default:
		return c.Used+c.Cost <= c.Quota
	}
}

// applies reports whether the charge changes its counter, given whether all the
// attempt's charges fit.
func (c *Charge) applies(admitted bool) bool {
	return c.Cost > 0 && (admitted || c.Algorithm == FixedWindow)
}

// scale returns n*num/den rounded down, for 0 <= n <= den, without overflow.
func scale(n, num, den int64) int64 {
	hi, lo := bits.Mul64(uint64(n), uint64(num))
	quotient, _ := bits.Div64(hi, lo, uint64(den))
	return int64(quotient)
}
