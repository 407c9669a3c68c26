package reported

import (
	"slices"

	"github.com/ratepace/ratepace/pacer/internal/gate"
)

// A count tracks how much of one limit is left.
//
// It keeps two lower bounds and uses the better. One is running arithmetic:
// what was left, less what has been sent since. The other comes from replies:
// the request that the server saw last is among those answered since the
// newest answered request was sent, so the least of their counts, less what is
// unanswered, is left. Neither depends on the kind of limiter, and a late reply
// can raise neither.
type count struct {
	left     float64 // after every request sent so far
	spent    float64 // running total, by this client and by others seen
	inFlight float64
	suspect  float64  // in flight when the server last reported less than left
	unheard  gate.Log // spent with no count to show for it, by when it had surely arrived

	newest gate.Moment // when the newest answered request was sent
	counts lows        // received since then
}

func (c *count) available() float64 { return c.left - c.suspect }

func (c *count) spend(amount float64) {
	c.left -= amount
	c.spent += amount
}

// land takes a request out of flight.
func (c *count) land(amount float64) {
	c.inFlight -= amount
	if c.inFlight < gate.Epsilon {
		c.inFlight = 0
	}
	c.suspect = min(c.suspect, c.inFlight)
}

// unanswered is the spending that the counts on record may not reflect.
func (c *count) unanswered() float64 { return c.unansweredSince(0) }

// unansweredSince is the part of it that may have arrived at t or later.
func (c *count) unansweredSince(t gate.Time) float64 { return c.inFlight + c.unheard.Since(t) }

// record notes the count in a reply to a request sent at the given moment.
func (c *count) record(remaining float64, sent gate.Moment, received gate.Tick) {
	c.counts.push(remaining, received)
	if sent.Tick > c.newest.Tick {
		c.newest = sent
		c.counts.dropBefore(sent.Tick)
		c.unheard.DropBefore(sent.Time)
	}
}

// lower accepts that no more than remaining is left. Whether the requests in
// flight are part of that count is unknown until they are answered.
func (c *count) lower(remaining float64) {
	if remaining < c.left-gate.Epsilon {
		c.left, c.suspect = remaining, c.inFlight
	}
}

// raise lifts left to the bound from replies, and reports whether it rose.
func (c *count) raise() bool {
	if len(c.counts) == 0 {
		return false
	}
	bound := c.counts[0].remaining - c.unanswered()
	if bound < c.left+gate.Epsilon {
		return false
	}
	c.left, c.suspect = bound, 0
	return true
}

// lows is a sliding minimum: its first entry is the least count pushed and not
// yet dropped.
type lows []low

type low struct {
	remaining float64
	received  gate.Tick
}

func (l *lows) push(remaining float64, received gate.Tick) {
	n := len(*l)
	for n > 0 && (*l)[n-1].remaining >= remaining {
		n--
	}
	*l = append((*l)[:n], low{remaining, received})
}

func (l *lows) dropBefore(t gate.Tick) {
	n := 0
	for n < len(*l) && (*l)[n].received < t {
		n++
	}
	*l = slices.Delete(*l, 0, n)
}
