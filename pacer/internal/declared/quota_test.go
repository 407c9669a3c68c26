package declared

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratepace/ratepace/pacer/internal/gate"
)

const start = gate.Time(1000 * time.Hour)

// A client sends requests through one gate.
type client struct {
	gate gate.Gate
	now  gate.Time
}

func newClient(quota float64, window time.Duration) (*client, *Quota) {
	q := NewQuota(gate.Limit{Unit: "tokens", Quota: quota, Window: window}, gate.SourceDeclared)
	return &client{q, start}, q
}

func exact(tokens float64) *gate.Demand {
	return &gate.Demand{Cost: map[string]float64{"tokens": tokens}, RoundTrip: new(gate.Latency)}
}

func estimated(tokens float64) *gate.Demand {
	return &gate.Demand{Estimates: map[string]float64{"tokens": tokens}, RoundTrip: new(gate.Latency)}
}

// wait returns how long d is held with the given firmness.
func (c *client) wait(d *gate.Demand, f gate.Firmness) time.Duration {
	return max(c.gate.Check(d, c.now)[f].Until.Sub(c.now), 0)
}

// send waits until d may go, and has it answered at once.
func (c *client) send(d *gate.Demand, r gate.Reply) *gate.Charge {
	v := c.gate.Check(d, c.now)
	c.now = max(c.now, v.Longest().Until)
	r.Demand, r.Sent, r.At = d, gate.Moment{Time: c.now}, gate.Moment{Time: c.now}
	charge := c.gate.Take(d, r.Sent)
	c.gate.Settle(&charge, &r)
	return &charge
}

func TestQuotaIsUsedButNeverExceeded(t *testing.T) {
	const window, windows = time.Minute, 10
	// The larger quota has more requests in a window than the log has entries.
	for _, quota := range []float64{100, 20 * logParts} {
		for _, strategy := range []gate.Strategy{gate.Balanced, gate.Even, gate.Eager} {
			c, _ := newClient(quota, window)
			random := rand.New(rand.NewPCG(0, 0))
			var recent []gate.Entry
			var inWindow, most, total float64
			for c.now.Sub(start) < windows*window {
				cost := float64(1 + random.IntN(9))
				d := exact(cost)
				d.Strategy = strategy
				c.send(d, gate.Reply{})
				for ; len(recent) > 0 && recent[0].At <= c.now; recent = recent[1:] {
					inWindow -= recent[0].Amount
				}
				recent = append(recent, gate.Entry{Amount: cost, At: c.now.Add(window)})
				inWindow, total = inWindow+cost, total+cost
				most = max(most, inWindow)
			}
			assert.LessOrEqual(t, most, quota, strategy)
			assert.Greater(t, total, 0.9*windows*quota, strategy)
		}
	}
}

func TestWhatAnAttemptIsCharged(t *testing.T) {
	for name, tt := range map[string]struct {
		demand *gate.Demand
		reply  gate.Reply
		want   float64
	}{
		"served":              {exact(30), gate.Reply{}, 30},
		"lost":                {exact(30), gate.Reply{Outcome: gate.Lost}, 30},
		"rejected":            {exact(30), gate.Reply{Outcome: gate.Rejected}, 30},
		"rejected, estimated": {estimated(30), gate.Reply{Outcome: gate.Rejected}, 0},
		"refused":             {exact(30), gate.Reply{Refused: true}, 0},
		"unsent":              {exact(30), gate.Reply{Outcome: gate.Unsent}, 0},
		"from a cache":        {exact(30), gate.Reply{Outcome: gate.Free}, 0},
	} {
		c, q := newClient(100, time.Hour)
		c.send(tt.demand, tt.reply)
		assert.Equal(t, tt.want, 100-q.Left(c.now), name)
	}
}

func TestAFaultsChargeIsAGuess(t *testing.T) {
	c, _ := newClient(100, 24*time.Hour)
	c.send(exact(60), gate.Reply{Outcome: gate.Fault})
	assert.Zero(t, c.wait(exact(40), gate.Guess))
	assert.Equal(t, gate.LongestGuess, c.wait(exact(41), gate.Guess))
	assert.Zero(t, c.wait(exact(100), gate.Firm))
}

func TestAnEstimateBecomesFirmWhenItsReplyEnds(t *testing.T) {
	for name, tt := range map[string]struct {
		used map[string]float64
		left float64
	}{
		"no usage":     {nil, 20},
		"another unit": {map[string]float64{"images": 1}, 20},
		"less":         {map[string]float64{"tokens": 10}, 90},
		"more":         {map[string]float64{"tokens": 95}, 5},
	} {
		c, q := newClient(100, time.Hour)
		charge := c.send(estimated(80), gate.Reply{})
		assert.Equal(t, time.Hour, c.wait(exact(50), gate.Pending), name)
		assert.Zero(t, c.wait(exact(50), gate.Firm), name)

		q.Finish(charge, tt.used, c.now)
		assert.Zero(t, c.wait(exact(tt.left), gate.Firm), name)
		assert.Equal(t, time.Hour, c.wait(exact(tt.left+1), gate.Firm), name)
	}
}

func TestOnlyChargesSinceForgetAreCorrected(t *testing.T) {
	c, q := newClient(100, time.Hour)
	d := estimated(30)
	before := q.Take(d, gate.Moment{Time: c.now})
	(&Count{Gate: q}).Forget()
	after := c.send(d, gate.Reply{})

	q.Finish(&before, map[string]float64{"tokens": 0}, c.now)
	q.Finish(after, map[string]float64{"tokens": 90}, c.now)
	assert.Equal(t, 10.0, q.Left(c.now))
}

func TestLowEstimatesAreRaised(t *testing.T) {
	c, q := newClient(1000, time.Hour)
	q.Finish(c.send(estimated(10), gate.Reply{}), map[string]float64{"tokens": 90}, c.now)
	cost, _ := q.Cost(estimated(20))
	assert.InDelta(t, 180, cost, gate.Epsilon)
}

func TestReserveIsKeptForOthers(t *testing.T) {
	c, q := newClient(100, time.Hour)
	c.send(exact(80), gate.Reply{})
	d := exact(1)
	assert.Zero(t, c.wait(d, gate.Firm))
	d.Reserve = 0.2
	assert.Equal(t, gate.HoldUntil(gate.Firm, start.Add(time.Hour), gate.ReasonReserved), q.Check(d, c.now))
}

func TestMaxRateSendsEvenly(t *testing.T) {
	for _, perSecond := range []float64{0.1, 2.5, 50} {
		c := client{NewMaxRate(perSecond), start}
		c.send(exact(1), gate.Reply{})
		for range 200 {
			before := c.now
			c.send(exact(1), gate.Reply{})
			require.InEpsilon(t, 1/perSecond, c.now.Sub(before).Seconds(), 0.001)
		}
	}
}
