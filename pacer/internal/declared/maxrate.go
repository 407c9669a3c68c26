package declared

import (
	"math"
	"time"

	"github.com/ratepace/ratepace/pacer/internal/gate"
)

// A MaxRate is a [gate.Gate] that sends evenly at a declared rate. Requests that leave
// evenly arrive unevenly, so it also keeps to a [Quota] of a second's worth. That
// makes a server's own rate safe to declare.
type MaxRate struct {
	quota *Quota
	gap   time.Duration
}

// NewMaxRate returns a gate that allows so many requests a second.
func NewMaxRate(perSecond float64) *MaxRate {
	n := math.Ceil(perSecond)
	l := gate.Limit{Name: "MaxRate", Unit: gate.UnitRequests, Quota: n, Window: gate.Seconds(n/perSecond) - 1}
	return &MaxRate{NewQuota(l, gate.SourceDeclared), gate.Seconds(1 / perSecond)}
}

// Check implements [gate.Gate].
func (m *MaxRate) Check(_ *gate.Demand, now gate.Time) gate.Verdict {
	q := m.quota
	return gate.HoldUntil(gate.Firm, max(q.lastSend.Add(m.gap), q.spent.TimeOfFirst(1-q.Left(now))), gate.ReasonMaxRate)
}

// Take implements [gate.Gate].
func (m *MaxRate) Take(d *gate.Demand, now gate.Moment) gate.Charge {
	return m.quota.Take(&gate.Demand{RoundTrip: d.RoundTrip}, now)
}

// Settle implements [gate.Gate].
func (m *MaxRate) Settle(c *gate.Charge, r *gate.Reply) { m.quota.Settle(c, r) }

// Standing implements [gate.Describer].
func (m *MaxRate) Standing(now gate.Time) (gate.Standing, bool) { return m.quota.Standing(now) }

// Estimate implements [gate.Describer].
func (m *MaxRate) Estimate(j gate.Job, _ gate.Time) float64 {
	return j.AtRate(m.quota.standing.Quota / m.quota.cycle(j.RoundTrip).Seconds())
}
