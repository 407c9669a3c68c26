package reported

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratepace/ratepace/pacer/internal/gate"
)

func TestEachModelIsChosenAndSpendsTheQuota(t *testing.T) {
	for name, tt := range map[string]struct {
		server server
		want   refill
	}{
		"a fixed window":        {fixedWindow(time.Minute), new(fixed)},
		"a bucket":              {tokenBucket(time.Minute), new(bucket)},
		"a bucket that says so": {tokenBucket(time.Minute).saying(continuous), new(bucket)},
		"a sliding window":      {slidingWindow(time.Minute), new(sliding)},
		"no reset":              {fixedWindow(time.Minute).saying(noReset), new(untimed)},
	} {
		t.Run(name, func(t *testing.T) {
			c := newClient()
			c.run(tt.server, 20*time.Minute)
			assert.IsType(t, tt.want, c.meter.model)
			assert.Zero(t, c.refused)
			assert.Greater(t, c.served, 20*testQuota*9/10)
			assert.InEpsilon(t, time.Minute, c.meter.Period(), 0.1)
		})
	}
}

func TestAModelIsDisprovedWhenItsServerChanges(t *testing.T) {
	for name, before := range map[string]server{
		"bucket":  tokenBucket(time.Minute),
		"sliding": slidingWindow(time.Minute),
		"untimed": fixedWindow(time.Minute).saying(noReset),
	} {
		t.Run(name, func(t *testing.T) {
			c := newClient()
			c.run(before, 5*time.Minute)
			c.run(fixedWindow(time.Minute), 20*time.Minute)
			assert.IsType(t, new(fixed), c.meter.model)
			assert.LessOrEqual(t, c.refused, 2)
			assert.Greater(t, c.served, 20*testQuota*9/10)
		})
	}
}

// spent is s, but for saying that nothing is left and refusing every request.
func (s server) spent() server {
	return func(now gate.Time) (gate.Limit, bool) {
		l, _ := s(now)
		l.Remaining = 0
		return l, true
	}
}

func TestARefusalDisprovesAModelThatCountsOnARefill(t *testing.T) {
	for _, s := range []server{tokenBucket(time.Minute), slidingWindow(time.Minute)} {
		c := newClient()
		c.run(s, 5*time.Minute+30*time.Second)
		require.NotEqual(t, ModelFixed, c.meter.outlook.kind())
		c.now = c.now.Add(c.wait())
		c.send(s.spent())
		assert.Equal(t, ModelFixed, c.meter.outlook.kind())
	}
}

func TestAnotherProcessCannotRestoreADisprovedModel(t *testing.T) {
	c, s := newClient(), slidingWindow(2*time.Minute)
	c.run(s, 11*time.Minute)
	told := c.meter.State(c.now, 0)
	require.Equal(t, ModelSliding, told.Kind)
	c.now = c.now.Add(c.wait())
	c.send(s.spent())
	c.meter.Restore(&Told{State: &told, At: c.now}, c.clock.At(c.now))
	assert.Equal(t, ModelFixed, c.meter.outlook.kind())
}

func TestASuddenlySpentCountWithNoResetIsSoonTested(t *testing.T) {
	c := newClient()
	c.send(replying(counted(testQuota-1, 0), false).saying(noReset))
	slow, slowReply := c.ask(replying(counted(testQuota-2, 0), false).saying(noReset))
	c.send(replying(counted(0, 0), false).saying(noReset))
	assert.Equal(t, gate.ProbeGap, c.wait())

	slowReply.At = c.clock.At(c.now)
	c.meter.Settle(slow, slowReply)
	assert.Equal(t, gate.ProbeGap, c.wait(), "after a reply that was on its way")
}

func TestAWindowWithNoResetBeginsWhenAnotherProcessLastSawItBegin(t *testing.T) {
	c := newClient()
	opened := State{Limit: gate.Limit{Unit: gate.UnitRequests, Quota: testQuota, Remaining: 1, HasRemaining: true}, Quota: testQuota, Late: time.Minute, Resume: time.Minute}
	for _, then := range []time.Duration{time.Minute, time.Second} {
		c.meter.Restore(&Told{State: &opened, At: c.now}, c.clock.At(c.now))
		c.now = c.now.Add(then)
	}
	c.meter.left = 1
	c.send(replying(counted(0, 0), false).saying(noReset))
	assert.Equal(t, time.Minute, c.meter.Period(), "the count is not overdue")
}

func TestCountsOutrankADialectThatSaysBucket(t *testing.T) {
	c := newClient()
	c.run(fixedWindow(time.Minute).saying(continuous), 10*time.Minute)
	assert.IsType(t, new(fixed), c.meter.model)
	assert.Zero(t, c.refused)
}

func TestAModelThatRefusalsDisprovedIsTriedAgain(t *testing.T) {
	c, s := newClient(), tokenBucket(time.Minute).saying(continuous)
	c.run(s, 2*time.Minute)
	for range 2 {
		c.now = c.now.Add(10 * time.Second) // so that the bucket is taken to have room
		c.send(replying(counted(0, time.Minute), true).saying(continuous))
	}
	c.run(s, time.Minute+10*time.Second)
	require.Positive(t, c.served)
	assert.IsType(t, new(fixed), c.meter.model)

	c.run(s, 5*time.Minute)
	assert.IsType(t, new(bucket), c.meter.model)
}

func TestAWindowThatARequestOpensLosesNoTimeToRounding(t *testing.T) {
	const length, windows = 10 * time.Second, 100
	var ends gate.Time
	var left float64
	c := newClient()
	c.run(func(now gate.Time) (gate.Limit, bool) {
		if now >= ends {
			ends, left = now.Add(length), testQuota
		}
		left--
		return counted(max(left, 0), ends.Sub(now)), left < 0
	}, windows*length)
	assert.Zero(t, c.refused)
	assert.Greater(t, c.served, windows*testQuota*97/100)
}

func TestALimitWithNoResetIsTimed(t *testing.T) {
	for name, tt := range map[string]struct {
		server func(time.Duration) server
		period time.Duration
	}{
		"a short window": {fixedWindow, 10 * time.Second},
		"a long window":  {fixedWindow, 5 * time.Minute},
		"a bucket":       {tokenBucket, 20 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			c, s := newClient(), tt.server(tt.period).saying(noReset)
			c.run(s, 20*tt.period)
			c.run(s, 20*tt.period)
			assert.Greater(t, c.served, 20*testQuota*8/10)
			assert.Less(t, c.refused, c.served/50)
		})
	}
}

func TestTwoProbesOfOneWindowDoNotTimeIt(t *testing.T) {
	c, s := newClient(), fixedWindow(time.Minute).saying(noReset)
	for range testQuota {
		c.send(s)
	}
	c.now = c.now.Add(time.Minute)
	c.ask(s) // whose reply is slow
	first, firstReply := c.ask(s)
	second, secondReply := c.ask(s)
	firstReply.At, secondReply.At = c.clock.At(c.now), c.clock.At(c.now)
	c.meter.Settle(first, firstReply)
	c.meter.Settle(second, secondReply)
	assert.Equal(t, time.Minute, c.meter.Period())
}

func TestACountThatLagsTheLatestReplyFailsNoCall(t *testing.T) {
	for _, remaining := range []float64{testQuota - 1, testQuota - 2} {
		c := newClient()
		c.send(replying(counted(3, time.Second), false))
		old, oldReply := c.ask(replying(counted(2, time.Second), false))
		renewed, renewedReply := c.ask(replying(counted(remaining, time.Second), false))
		c.ask(replying(counted(remaining-1, time.Second), false))
		oldReply.At, renewedReply.At = c.clock.At(c.now), c.clock.At(c.now)
		c.meter.Settle(old, oldReply)
		c.meter.Settle(renewed, renewedReply)
		c.ask(replying(counted(remaining-2, time.Second), false))

		v := c.meter.Check(&c.demand, c.now)
		assert.Zero(t, v[gate.Firm], remaining)
		assert.Greater(t, v[gate.Pending].Until, c.now, remaining)
	}
}

func TestAResetShowsHowFarABucketOfTokensIsOverdrawn(t *testing.T) {
	const unit = time.Minute / testQuota
	tokens := func(remaining float64, toFull time.Duration) server {
		l := counted(remaining, toFull)
		l.Unit, l.Refill = "tokens", gate.RefillContinuous
		return replying(l, false)
	}
	c := newClient()
	c.demand.Cost, c.demand.Strategy = map[string]float64{"tokens": 1}, gate.Eager
	c.send(tokens(testQuota/2, 30*time.Second))
	c.send(tokens(0, time.Minute+20*time.Second))
	assert.Greater(t, c.wait(), 10*time.Second, "most of the 20 s in which the debt is paid off")
	assert.Less(t, c.wait(), 20*time.Second+5*unit)
}
