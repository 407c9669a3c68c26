package suite

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ratepace/ratepace/internal/sim"
	"github.com/ratepace/ratepace/internal/sim/simclient"
	"github.com/ratepace/ratepace/pacer"
)

func TestUntidy(t *testing.T)     { checkRows(t, sim.Untidy()) }
func TestSilent(t *testing.T)     { checkRows(t, sim.Silent()) }
func TestReach(t *testing.T)      { checkRows(t, sim.Reach()) }
func TestPace(t *testing.T)       { checkRows(t, sim.Pace()) }
func TestRules(t *testing.T)      { checkRows(t, sim.Rules()) }
func TestBrief(t *testing.T)      { checkRows(t, sim.Brief()) }
func TestUneven(t *testing.T)     { checkRows(t, sim.Uneven()) }
func TestMisleading(t *testing.T) { checkRows(t, sim.Misleading()) }

// An order that sleeps through the opening of each window runs out of tries. That
// would happen in about one run in ten, so one seed does not show it.
func TestOwnBackoffEndsWhenTheLimitReopens(t *testing.T) {
	rows := sim.Reach()
	row := rows[slices.IndexFunc(rows, func(r sim.Row) bool { return r.Name == "own backoff" })]
	sim.FixJitter(t, 0)
	assert.Zero(t, row.Score(t, simclient.Paced(pacer.Balanced), sim.Seeds).Failures, "failed jobs")
}

// checkRows holds each strategy to the bar of each row that is meant for it.
func checkRows(t *testing.T, rows []sim.Row) {
	for _, row := range rows {
		t.Run(row.Name, func(t *testing.T) {
			for _, strategy := range []pacer.Strategy{pacer.Balanced, pacer.Eager, pacer.Even} {
				if !simclient.Suits(strategy, row) || strategy != pacer.Balanced && row.Costly {
					continue
				}
				t.Run(strategy.String(), func(t *testing.T) {
					if strategy != pacer.Balanced && !row.EvenOnly {
						skipUnlessThorough(t)
					}
					checkRow(t, row, paced(t, strategy))
				})
			}
		})
	}
}

func checkRow(t *testing.T, row sim.Row, client sim.Client) {
	sim.FixJitter(t, 0)
	row.Traced = *showTrace
	score := row.Score(t, client, *rowSeeds)
	for _, o := range score.Runs {
		show(t, t.Name(), o)
	}
	t.Logf("%s: %v", t.Name(), score)
	if kind, known := knownRows[row.Name]; known {
		t.Log("known to miss:", kind)
		assert.Zero(t, score.Failures, "failed jobs")
	} else if !score.Met() {
		t.Fail()
	}
}
