package reported

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/ratepace/ratepace/pacer/internal/gate"
)

// refuseThenMiss has l named in a refusal, and then left out of a success. It returns the gate that paces l after that.
func refuseThenMiss(l *Limit, stated gate.Limit) gate.Gate {
	stated.Name, stated.Unit, stated.HasRemaining, stated.HasReset = "p", gate.UnitRequests, true, true
	l.Hear(&stated, true, start)
	c := newClient()
	c.meter = l.Meter()
	c.send(replying(stated, true))
	l.Miss(c.now)
	return l.Gate
}

func TestALimitNamedOnlyInRefusalsFollowsItsQuota(t *testing.T) {
	var l Limit
	for _, quota := range []float64{1000, 100} {
		s, _ := refuseThenMiss(&l, gate.Limit{Quota: quota, Window: time.Minute, Reset: time.Second}).(gate.Describer).Standing(start)
		assert.Equal(t, quota, s.Quota)
	}
}

func TestADailyQuotaComesBackAtItsNextReset(t *testing.T) {
	g := refuseThenMiss(new(Limit), gate.Limit{Quota: 10, Window: 24 * time.Hour, Reset: time.Hour, Refill: gate.RefillAtReset})
	g.Take(&newClient().demand, gate.Moment{Time: start})
	s, _ := g.(gate.Describer).Standing(start)
	assert.InDelta(t, time.Hour.Seconds(), s.Reset.Seconds(), 2)
}
