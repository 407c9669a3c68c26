package suite

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ratepace/ratepace/internal/sim"
	"github.com/ratepace/ratepace/internal/sim/simclient"
	"github.com/ratepace/ratepace/pacer"
)

// TestDifferential holds the client to being no worse than a plain or a
// retrying one, on troubled servers drawn at random.
func TestDifferential(t *testing.T) {
	sweep{short: 20, full: 150, share: 0.99, known: knownDifferential, judge: judgeDraw}.run(t)
}

// These cases are seldom drawn, so they always run. In each a wrong guess could keep the pace low for good.
func TestRareDraws(t *testing.T) {
	for name, seed := range map[string]uint64{
		"stray refusals have refuted a true cap":                   2053,
		"stray refusals have halved the measured rate":             6170,
		"a count with no quota falls behind on a sliding window":   5445,
		"a false count has taught a cost":                          5952,
		"a false reset comes with a new quota":                     10482,
		"a false count has taught a cost, and the quota changes":   1014,
		"slow replies have made a rate look like a cap":            3050,
		"an outage was measured with the rate":                     2762,
		"a model's wrong rate could be put down to other programs": 2869,
		"a short sliding window keeps failing its trials":          3510,
		"a quota that is not stated has fallen":                    200,
	} {
		t.Run(name, func(t *testing.T) {
			sim.FixJitter(t, seed)
			drawn, checks := judgeDraw(t, seed)
			assert.Empty(t, missedOf(checks), drawn)
		})
	}
}

func judgeDraw(t *testing.T, seed uint64) (string, []sim.Check) {
	strategies := []pacer.Strategy{pacer.Balanced, pacer.Balanced, pacer.Balanced, pacer.Eager, pacer.Even}
	draw, strategy := sim.NewDraw(seed), strategies[seed%uint64(len(strategies))]
	draw.Traced = *showTrace
	outcome, checks := draw.Judge(t, simclient.Paced(strategy), sim.Retrying)
	drawn := fmt.Sprintf("%v | %s | %s", strategy, draw.Kind(), draw.Numbers())
	show(t, fmt.Sprintf("seed %d | %v | %s", seed, checks, drawn), outcome)
	return drawn, checks
}
