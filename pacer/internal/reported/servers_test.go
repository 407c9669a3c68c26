package reported

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/ratepace/ratepace/pacer/internal/gate"
)

const (
	start     = gate.Time(1000*time.Hour + time.Second)
	roundTrip = 50 * time.Millisecond
	testQuota = 60
)

// A server answers a request that arrives now.
type server func(now gate.Time) (l gate.Limit, refused bool)

// counted is a count and a reset, rounded to whole numbers as headers are.
func counted(remaining float64, reset time.Duration) gate.Limit {
	return gate.Limit{
		Unit: gate.UnitRequests, Quota: testQuota, Remaining: math.Floor(remaining), HasRemaining: true,
		Reset: (reset + time.Second - 1).Truncate(time.Second), HasReset: true,
	}
}

func fixedWindow(length time.Duration) server   { return windowed(length, 0) }
func slidingWindow(length time.Duration) server { return windowed(length, 1) }

// windowed counts by the clock. The given part of the last window's spending fades over the current one.
func windowed(length time.Duration, carry float64) server {
	used := map[gate.Time]float64{}
	return func(now gate.Time) (gate.Limit, bool) {
		i := now / gate.Time(length)
		reset := length - now.Sub(0)%length
		left := testQuota - used[i] - carry*used[i-1]*reset.Seconds()/length.Seconds()
		if left < 1 {
			return counted(0, reset), true
		}
		used[i]++
		return counted(left-1, reset), false
	}
}

// tokenBucket reports when it will be full.
func tokenBucket(fill time.Duration) server {
	var full gate.Time
	unit := fill / testQuota
	return func(now gate.Time) (gate.Limit, bool) {
		full = max(full, now)
		refused := full.Sub(now)+unit > fill
		if !refused {
			full = full.Add(unit)
		}
		return counted(float64(fill-full.Sub(now))/float64(unit), full.Sub(now)), refused
	}
}

// rollingLog counts each request for that long, and reports when the oldest will expire.
func rollingLog(length time.Duration) server {
	var expiries []gate.Time
	return func(now gate.Time) (gate.Limit, bool) {
		expiries = slices.DeleteFunc(expiries, func(t gate.Time) bool { return t <= now })
		refused := len(expiries) == testQuota
		if !refused {
			expiries = append(expiries, now.Add(length))
		}
		return counted(float64(testQuota-len(expiries)), expiries[0].Sub(now)), refused
	}
}

// saying changes what s says of its limit.
func (s server) saying(edit func(*gate.Limit)) server {
	return func(now gate.Time) (gate.Limit, bool) {
		l, refused := s(now)
		edit(&l)
		return l, refused
	}
}

func noReset(l *gate.Limit)    { l.Reset, l.HasReset = 0, false }
func continuous(l *gate.Limit) { l.Refill = gate.RefillContinuous }

// A client sends one request after another, as fast as its Meter allows.
type client struct {
	meter           *Meter
	demand          gate.Demand
	clock           gate.Clock
	now             gate.Time
	random          *rand.Rand
	served, refused int
}

func newClient() *client {
	return &client{
		meter: NewMeter(gate.Limit{Unit: gate.UnitRequests}), now: start, random: rand.New(rand.NewPCG(0, 0)),
		demand: gate.Demand{Coming: 1, Patience: time.Hour, Run: new(gate.Run), RoundTrip: new(gate.Latency)},
	}
}

// wait returns how long the next request is held.
func (c *client) wait() time.Duration {
	v := c.meter.Check(&c.demand, c.now)
	return max(v.Longest().Until.Sub(c.now), 0)
}

// ask sends a request whatever the Meter says, and returns the reply unsettled.
func (c *client) ask(s server) (*gate.Charge, *gate.Reply) {
	sent := c.clock.At(c.now)
	charge := c.meter.Take(&c.demand, sent)
	l, refused := s(c.now.Add(roundTrip / 2))
	c.now = c.now.Add(roundTrip)
	c.demand.RoundTrip.Observe(roundTrip)
	return &charge, &gate.Reply{Demand: &c.demand, Sent: sent, At: c.clock.At(c.now), Refused: refused, Random: c.random, Limit: &l}
}

// send is ask, and settles the reply.
func (c *client) send(s server) {
	charge, r := c.ask(s)
	c.meter.Settle(charge, r)
	if !r.Refused {
		c.served++
		return
	}
	c.refused++
	if !c.meter.Refused(charge, 0) {
		c.now = c.now.Add(time.Second) // the pacer's backoff
	}
}

// run sends for so long, and leaves the tallies of that time alone.
func (c *client) run(s server, d time.Duration) {
	c.served, c.refused = 0, 0
	for end := c.now.Add(d); c.now < end; {
		if wait := c.wait(); wait > 0 && c.meter.Counts() > 0 {
			c.now = min(c.now.Add(wait), end)
		} else {
			c.send(s)
		}
	}
}

// replying is a server that always says the same.
func replying(l gate.Limit, refused bool) server {
	return func(gate.Time) (gate.Limit, bool) { return l, refused }
}
