package reported

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/ratepace/ratepace/pacer/internal/gate"
)

const shortWindow = 5 * time.Second

func shortPolicy(l *gate.Limit) { l.Window = shortWindow }

func TestAStatedWindowLosesNoTimeToRounding(t *testing.T) {
	const windows = 100
	c := newClient()
	c.run(rollingLog(shortWindow).saying(shortPolicy), windows*shortWindow)
	assert.Zero(t, c.refused)
	assert.Greater(t, c.served, windows*testQuota*96/100)
}

func TestAHistoryThatDoesNotExplainTheCountIsNotUsed(t *testing.T) {
	c, s := newClient(), rollingLog(shortWindow).saying(shortPolicy)
	c.run(s, 10*shortWindow)
	assert.True(t, c.meter.trustsHistory())

	c.now = c.now.Add(3 * shortWindow)
	for range testQuota - 1 {
		s(c.now) // by another program
	}
	c.send(s)
	assert.False(t, c.meter.trustsHistory())
	assert.GreaterOrEqual(t, c.wait(), shortWindow-roundTrip)
}

func TestAHistoryRestsOnceItHasLedToRefusals(t *testing.T) {
	c := newClient()
	c.run(rollingLog(shortWindow+400*time.Millisecond).saying(shortPolicy).saying(func(l *gate.Limit) { l.Reset += time.Second }), time.Hour)
	assert.Less(t, c.refused, 10)
}

func TestAnEstimateGoesByATimedWindow(t *testing.T) {
	const windows = 100
	c := newClient()
	c.demand.Coming = 1000
	c.run(fixedWindow(4*time.Second), 10*time.Minute)
	got := c.meter.Estimate(gate.Job{Demand: &c.demand, N: windows * testQuota, Workers: 1, Top: 1 / roundTrip.Seconds()}, c.now)
	assert.InEpsilon(t, windows*4, got, 0.03)
}
