package pacer

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"math"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func reading(remaining float64) Reading {
	return Reading{Limits: []Limit{{
		Name: "p", Quota: 1e9, Remaining: remaining, HasRemaining: true, Reset: time.Hour, HasReset: true,
	}}}
}

func credential(i int) Request {
	return Request{Scope: sha256.Sum256([]byte(strconv.Itoa(i))), MaxWait: -1}
}

// send makes one request that gets the given reply, and reports whether it was admitted.
func send(p *Pacer, r Request, reply Reading) bool {
	t, err := p.Admit(context.Background(), r)
	if err == nil {
		t.Done(OutcomeServed, reply)
		t.Release()
	}
	return err == nil
}

func TestDroppingScopesKeepsPauses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p Pacer
		require.True(t, send(&p, credential(-1), Reading{Refused: true, RetryAfter: time.Minute}))
		require.True(t, send(&p, credential(-2), reading(0)))
		const n = 20_000
		for i := range n {
			require.True(t, send(&p, credential(i), reading(1e9)))
		}
		assert.Less(t, len(p.scopes.byID), n/2)
		assert.Nil(t, p.scopes.byID[credential(-1).Scope])
		assert.False(t, send(&p, credential(-1), Reading{}))
		assert.False(t, send(&p, credential(-2), Reading{}))

		time.Sleep(2 * time.Hour)
		assert.True(t, send(&p, credential(-1), Reading{}))
		assert.Len(t, p.scopes.byID, 1, "scopes idle for an hour are dropped")
	})
}

func TestAnIdleScopeIsNotDroppedForOthersThatAreNotIdle(t *testing.T) {
	for name, other := range map[string]func(p *Pacer, r Request){
		"only estimated": func(p *Pacer, r Request) { p.Estimate(r, 1) },
		"in flight":      func(p *Pacer, r Request) { _, _ = p.Admit(context.Background(), r) },
	} {
		synctest.Test(t, func(t *testing.T) {
			p := Pacer{MaxRate: 1.0 / 60}
			require.True(t, send(&p, credential(-1), Reading{}))
			for i := range 10_000 {
				other(&p, credential(i))
			}
			assert.False(t, send(&p, credential(-1), Reading{}), "%s: its MaxRate is forgotten", name)
		})
	}
}

func TestASlowMaxRateOutlastsAnIdleHour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := Pacer{MaxRate: 10.0 / (24 * 60 * 60)}
		require.True(t, send(&p, credential(0), Reading{}))
		time.Sleep(maxIdleTime + time.Minute)
		require.True(t, send(&p, credential(1), Reading{}))
		assert.False(t, send(&p, credential(0), Reading{}))
	})
}

func TestNonsenseFromACustomParser(t *testing.T) {
	for _, x := range []float64{math.NaN(), math.Inf(1), math.Inf(-1), -5, 1e300} {
		synctest.Test(t, func(t *testing.T) {
			var p Pacer
			r := Request{Cost: map[string]float64{"requests": x}, MaxWait: -1}
			for range 3 {
				assert.True(t, send(&p, r, Reading{RetryAfter: -time.Hour, Limits: []Limit{
					{Name: "a", Quota: x, Remaining: x, HasRemaining: true, Window: time.Minute},
					{Name: "b", Quota: x, Remaining: 50, HasRemaining: true, Reset: math.MaxInt64, HasReset: true, Window: -1, Cost: x},
				}}), "%v", x)
			}
		})
	}
}

func TestANonsenseCountHidesNoPolicy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p Pacer
		reply := Reading{Limits: []Limit{{Name: "a", Quota: 1, Window: time.Hour}, {Name: "b", Remaining: -1, HasRemaining: true}}}
		require.True(t, send(&p, credential(0), reply))
		assert.False(t, send(&p, credential(0), reply))
	})
}

func megabytesHeld() float64 {
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc+m.StackInuse) / 1e6
}

// BenchmarkMillion reports the memory held after a million distinct requests.
func BenchmarkMillion(b *testing.B) {
	for name, request := range map[string]func(i int) (Request, Reading){
		"credentials": func(i int) (Request, Reading) { return credential(i), reading(1e9) },
		"paused credentials": func(i int) (Request, Reading) {
			return credential(i), Reading{Refused: true, RetryAfter: time.Hour}
		},
		"paths": func(i int) (Request, Reading) { return Request{Path: fmt.Sprint("/a/", i, "/b")}, reading(1e9) },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				var p Pacer
				before := megabytesHeld()
				for i := range 1_000_000 {
					r, reply := request(i)
					send(&p, r, reply)
				}
				b.ReportMetric(megabytesHeld()-before, "MB")
				runtime.KeepAlive(&p)
			}
		})
	}
}

// BenchmarkQueue reports the time per request and the memory, goroutines
// included, with that many callers always waiting.
func BenchmarkQueue(b *testing.B) {
	for _, waiters := range []int{1000, 100_000} {
		b.Run(strconv.Itoa(waiters), func(b *testing.B) {
			p := Pacer{MaxInFlight: 1, Logger: slog.New(slog.DiscardHandler)}
			before := megabytesHeld()
			ctx, cancel := context.WithTimeout(b.Context(), time.Hour)
			admitted := make(chan *Ticket)
			var wg sync.WaitGroup
			for range waiters {
				wg.Go(func() {
					for t, err := p.Admit(ctx, Request{}); err == nil; t, err = p.Admit(ctx, Request{}) {
						select {
						case admitted <- t:
						case <-ctx.Done():
						}
					}
				})
			}
			for len(p.Budgets()) == 0 || p.Budgets()[0].Waiting < waiters-1 {
				time.Sleep(time.Millisecond)
			}
			held, reply := megabytesHeld()-before, reading(1e9)
			for b.Loop() {
				t := <-admitted
				t.Done(OutcomeServed, reply)
				t.Release()
			}
			b.ReportMetric(held, "MB")
			cancel()
			wg.Wait()
		})
	}
}
