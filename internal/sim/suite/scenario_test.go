package suite

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/ratepace/ratepace"
	"github.com/ratepace/ratepace/internal/sim"
	"github.com/ratepace/ratepace/pacer"
)

// runBatch runs b once through bare Transports.
func runBatch(t *testing.T, b sim.Batch, seed uint64, strategy pacer.Strategy, hint bool) (r sim.Result) {
	sim.FixJitter(t, seed)
	synctest.Test(t, func(*testing.T) {
		r = b.Run(seed, func(base http.RoundTripper) sim.Sender {
			return sender(&ratepace.Transport{Base: base, Strategy: strategy, Logger: quiet}, hint)
		})
	})
	return r
}

func sender(tr *ratepace.Transport, hint bool) sim.Sender {
	return func(req *http.Request, backlog int) (*http.Response, error) {
		if hint {
			req = req.WithContext(ratepace.WithHints(req.Context(), ratepace.Hints{Backlog: backlog}))
		}
		return tr.RoundTrip(req)
	}
}

func strategyOf(s sim.Scenario) pacer.Strategy {
	if s.Eager {
		return pacer.Eager
	}
	return pacer.Balanced
}

func checkScenario(t *testing.T, s sim.Scenario) {
	var total sim.Result
	for seed := range uint64(sim.Seeds) {
		r := runBatch(t, s.Batch, seed, strategyOf(s), s.Backlog)
		if strings.HasPrefix(s.Name, "refunds") && s.Workers > 1 {
			assert.LessOrEqual(t, r.Elapsed, r.Oracle+65*time.Second, "within a window of the oracle, plus 5 s")
		}
		show(t, fmt.Sprint("seed ", seed), sim.Outcome{Start: r.Events[0].Sent, Events: r.Events})
		total.Add(r)
	}
	assert.Zero(t, total.Failed, "failed jobs")
	assert.Zero(t, total.Duplicates, "jobs applied twice")
	checks := []sim.Check{
		{What: "refusals per job", Got: total.RefusalRate(), Bound: s.MaxRefusalRate},
		{What: "speed", Got: total.Speed(), Bound: s.MinSpeed, Floor: true},
	}
	t.Logf("%s: %v", s.Name, checks)
	if missed := missedOf(checks); missed != "" {
		t.Error("MISSED", missed)
	}
}

func TestScenarios(t *testing.T) {
	for _, s := range sim.Scenarios() {
		t.Run(s.Name, func(t *testing.T) {
			if !s.Core {
				skipUnlessThorough(t)
			}
			checkScenario(t, s)
		})
	}
}

// TestMixtures holds servers unlike the standard scenarios to bars of their own.
func TestMixtures(t *testing.T) {
	skipUnlessThorough(t)
	const s, minute = time.Second, time.Minute
	on := func(kind sim.Kind, quota int, window time.Duration, dialect sim.Dialect, jobs int) sim.Batch {
		return sim.Batch{API: sim.API{Limits: []sim.Limit{{Kind: kind, Quota: quota, Window: window}}, Dialect: dialect}, Jobs: jobs, Workers: 16}
	}
	strangers := func(b sim.Batch, n int) sim.Batch {
		b.Clients, b.Workers = n, 8
		return b
	}
	llm := func(dialect sim.Dialect, charsPerToken float64) sim.Batch {
		limits := []sim.Limit{{Kind: sim.Bucket, Quota: 500, Window: minute}, {Kind: sim.Bucket, Quota: 90_000, Window: minute, Tokens: true}}
		api := sim.API{Limits: limits, Dialect: dialect, MinRTT: s, MaxRTT: 8 * s, CharsPerToken: charsPerToken}
		return sim.Batch{API: api, Jobs: 500, Workers: 64, LongPrompts: true}
	}
	telling := func(b sim.Batch, when func(remaining int) bool) sim.Batch {
		b.Tells = when
		return b
	}
	noBurst := on(sim.Bucket, 1, 100*time.Millisecond, sim.Bare, 2500)
	noBurst.MinRTT, noBurst.MaxRTT = time.Millisecond, 3*time.Millisecond
	briefNoBurst := noBurst
	briefNoBurst.Jobs = 600
	for _, s := range []sim.Scenario{
		{Name: "ten a minute", Batch: on(sim.Clock, 10, minute, sim.IETF, 300), MinSpeed: 0.95},
		{Name: "one second, window unstated", Batch: on(sim.Clock, 50, s, sim.Epoch, 1000), MinSpeed: 0.7},
		{Name: "bucket, window unstated", Batch: on(sim.Bucket, 30, 10*s, sim.ThreeFields, 600), MinSpeed: 0.95},
		{Name: "sliding, Eager", Batch: on(sim.Sliding, 30, 10*s, sim.IETF, 600), Eager: true, MinSpeed: 0.9},
		{Name: "Laravel", Batch: on(sim.First, 60, minute, sim.NoReset, 1200), MinSpeed: 0.9},
		{Name: "Laravel, hourly", Batch: on(sim.First, 60, time.Hour, sim.NoReset, 1200), MaxRefusalRate: 0.002, MinSpeed: 0.9},
		{Name: "no reset, a short log", Batch: on(sim.Rolling, 12, 10*s, sim.NoReset, 1500), MinSpeed: 0.75},
		{Name: "no reset, a short sliding window", Batch: on(sim.Sliding, 40, 30*s, sim.NoReset, 1500), MinSpeed: 0.9},
		{Name: "no reset, two a second", Batch: on(sim.Bucket, 2, s, sim.NoReset, 1500), MinSpeed: 0.65},
		{Name: "no reset, a window of two a second", Batch: on(sim.First, 2, s, sim.NoReset, 300), MinSpeed: 0.75},
		{Name: "no reset, a window of four in 2 s", Batch: on(sim.First, 4, 2*s, sim.NoReset, 300), MinSpeed: 0.8},
		{Name: "Shopify", Batch: on(sim.Bucket, 40, 20*s, sim.Shopify, 600), MinSpeed: 0.95},
		{Name: "Shopify, slow leak", Batch: on(sim.Bucket, 10, minute, sim.Shopify, 300), MaxRefusalRate: 0.01, MinSpeed: 0.85},
		{Name: "Anthropic", Batch: llm(sim.Anthropic, 4), MinSpeed: 0.9},
		{Name: "dense tokens", Batch: llm(sim.OpenAI, 2), MinSpeed: 0.93},
		{Name: "no burst, no headers", Batch: noBurst, MaxRefusalRate: 0.05, MinSpeed: 0.8},
		{Name: "no burst, no headers, short batch", Batch: briefNoBurst, MaxRefusalRate: 0.03, MinSpeed: 0.65},
		{Name: "a short window, no headers", Batch: on(sim.Clock, 50, s, sim.Bare, 6000), MaxRefusalRate: 0.05, MinSpeed: 0.82},
		{Name: "headers on refusals only", Batch: telling(on(sim.Bucket, 100, minute, sim.IETF, 1500), func(int) bool { return false }), MaxRefusalRate: 0.05, MinSpeed: 0.9},
		{Name: "headers when nearly spent", Batch: telling(on(sim.Clock, 100, minute, sim.Epoch, 1500), func(r int) bool { return r < 10 }), MaxRefusalRate: 0.02, MinSpeed: 0.85},
		{Name: "eight strangers", Batch: strangers(on(sim.Clock, 100, minute, sim.IETF, 1600), 8), MaxRefusalRate: 0.005, MinSpeed: 0.8},
		{Name: "eight strangers on ten a second", Batch: strangers(on(sim.Clock, 10, s, sim.IETF, 160), 8), MaxRefusalRate: 0.8, MinSpeed: 0.7},
		{Name: "strangers on a bucket", Batch: strangers(on(sim.Bucket, 100, minute, sim.IETF, 1200), 4), MaxRefusalRate: 0.005, MinSpeed: 0.9},
		{Name: "strangers on a slow bucket", Batch: strangers(on(sim.Bucket, 100, time.Hour, sim.IETF, 400), 8), MaxRefusalRate: 0.25, MinSpeed: 0.8},
		{Name: "strangers on a log", Batch: strangers(on(sim.Rolling, 100, minute, sim.IETF, 1200), 4), MaxRefusalRate: 0.03, MinSpeed: 0.8},
	} {
		t.Run(s.Name, func(t *testing.T) { checkScenario(t, s) })
	}
}
