package redisledger

import (
	"context"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratepace/ratepace"
	"github.com/ratepace/ratepace/internal/ledger"
	"github.com/ratepace/ratepace/internal/redistest"
	"github.com/ratepace/ratepace/internal/sim"
	"github.com/ratepace/ratepace/pacer"
)

// A virtualLedger runs the real script on a real Redis for callers in a synctest
// bubble. The script is told the bubble's time, skewed by years, and a goroutine
// outside the bubble does the I/O.
type virtualLedger struct {
	calls   chan virtualCall
	replies chan *redis.Cmd
	trips   atomic.Int64
}

type virtualCall struct {
	keys []string
	arg  []byte
	now  time.Time
}

func newVirtualLedger(t *testing.T) *virtualLedger {
	const clock = "redis.call('TIME')"
	require.Contains(t, source, clock)
	script := redis.NewScript(strings.Replace(source, clock, "{ARGV[2], ARGV[3]}", 1))
	client := redis.NewClient(&redis.Options{Addr: redistest.Start(t).Addr})
	v := &virtualLedger{calls: make(chan virtualCall), replies: make(chan *redis.Cmd)}
	t.Cleanup(func() { close(v.calls) })
	go func() {
		defer client.Close()
		for c := range v.calls {
			v.replies <- script.Run(context.Background(), client, c.keys, c.arg, c.now.Unix(), c.now.Nanosecond()/1000)
		}
	}()
	return v
}

func (v *virtualLedger) Exchange(_ context.Context, x ledger.Exchange) (ledger.Statement, error) {
	v.trips.Add(1)
	arg, err := marshal(x)
	if err != nil {
		return ledger.Statement{}, err
	}
	time.Sleep(time.Millisecond / 2)
	v.calls <- virtualCall{keysOf(x), arg, time.Now().Add(20_000 * time.Hour)}
	reply, err := (<-v.replies).StringSlice()
	time.Sleep(time.Millisecond / 2)
	if err != nil {
		return ledger.Statement{}, err
	}
	return unmarshal(reply, len(x.Entries))
}

func runFleet(t *testing.T, b sim.Batch, strategy pacer.Strategy, seed uint64) (r sim.Result, trips int) {
	sim.FixJitter(t, seed)
	shared := newVirtualLedger(t)
	synctest.Test(t, func(*testing.T) {
		r = b.Run(seed, func(base http.RoundTripper) sim.Sender {
			tr := &ratepace.Transport{Base: base, Strategy: strategy, Ledger: shared, Logger: slog.New(slog.DiscardHandler)}
			return func(req *http.Request, _ int) (*http.Response, error) { return tr.RoundTrip(req) }
		})
	})
	return r, int(shared.trips.Load())
}

// TestScenarios runs eight processes against each kind of server.
func TestScenarios(t *testing.T) {
	const s, minute = time.Second, time.Minute
	on := func(kind sim.Kind, quota int, window time.Duration, dialect sim.Dialect) sim.Batch {
		return sim.Batch{API: sim.API{Limits: []sim.Limit{{Kind: kind, Quota: quota, Window: window}}, Dialect: dialect}, Jobs: 16 * quota}
	}
	llm := sim.Batch{Jobs: 400, API: sim.API{Dialect: sim.OpenAI, MinRTT: s, MaxRTT: 8 * s, Limits: []sim.Limit{
		{Kind: sim.Bucket, Quota: 500, Window: minute}, {Kind: sim.Bucket, Quota: 90_000, Window: minute, Tokens: true},
	}}}
	two := on(sim.Clock, 40, minute, sim.IETF)
	two.Limits = append(two.Limits, sim.Limit{Kind: sim.Clock, Quota: 10, Window: s})
	for i, s := range []sim.Scenario{
		{Name: "fixed window", Batch: on(sim.Clock, 40, minute, sim.IETF), MinSpeed: 0.9},
		{Name: "small quota", Batch: on(sim.Clock, 16, 2*s, sim.IETF), MinSpeed: 0.75},
		{Name: "one second", Batch: on(sim.Clock, 50, s, sim.IETF), MinSpeed: 0.6},
		{Name: "GitHub, Eager", Batch: on(sim.First, 40, minute, sim.GitHub), Eager: true, MinSpeed: 0.9},
		{Name: "two policies", Batch: two, MinSpeed: 0.9},
		{Name: "token bucket", Batch: on(sim.Bucket, 40, minute, sim.IETF), MinSpeed: 0.9},
		{Name: "rolling log", Batch: on(sim.Rolling, 40, minute, sim.IETF), MinSpeed: 0.75},
		{Name: "sliding counter", Batch: on(sim.Sliding, 40, minute, sim.IETF), MaxRefusalRate: 0.005, MinSpeed: 0.7},
		{Name: "policy, no counters", Batch: on(sim.Clock, 40, minute, sim.PolicyOnly), MinSpeed: 0.85},
		{Name: "no reset", Batch: on(sim.First, 40, minute, sim.NoReset), MinSpeed: 0.85},
		{Name: "LLM tokens", Batch: llm, MinSpeed: 0.85},
	} {
		t.Run(s.Name, func(t *testing.T) {
			if i > 0 && os.Getenv("CI") == "" {
				t.Skip("runs with CI=true")
			}
			s.Clients, s.Workers = 8, 8
			strategy := pacer.Balanced
			if s.Eager {
				strategy = pacer.Eager
			}
			var r sim.Result
			var trips int
			for seed := range uint64(sim.Seeds) {
				run, n := runFleet(t, s.Batch, strategy, seed)
				r.Add(run)
				trips += n
			}
			t.Logf("refusals %d, speed %.2f, %.2f round trips a request", r.Refusals, r.Speed(), float64(trips)/float64(r.Jobs))
			assert.Zero(t, r.Failed+r.Duplicates)
			assert.LessOrEqual(t, r.RefusalRate(), s.MaxRefusalRate)
			assert.GreaterOrEqual(t, r.Speed(), s.MinSpeed)
			assert.LessOrEqual(t, trips, 2*(r.Jobs+r.Refusals))
		})
	}
}
