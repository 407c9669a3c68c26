package redisstore_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/ratepace/ratepace/internal/redistest"
	"github.com/ratepace/ratepace/server"
	"github.com/ratepace/ratepace/server/redisstore"
)

// BenchmarkRedis compares a whole request through the limiter with a bare INCR
// on the same client. The two take turns, so that a machine's changing load
// falls on both, and x-INCR is the ratio of their rates.
func BenchmarkRedis(b *testing.B) {
	client := redis.NewClient(&redis.Options{Addr: redistest.Start(b).Addr})
	defer client.Close()
	store, err := redisstore.New(client, nil)
	require.NoError(b, err)
	incr := func() {
		if err := client.Incr(b.Context(), "bare").Err(); err != nil {
			b.Error(err)
		}
	}

	for _, policy := range []server.Policy{
		{Name: "window", Quota: 1e9, Window: time.Minute},
		{Name: "bucket", Quota: 1e6, Window: time.Hour, Algorithm: server.TokenBucket},
	} {
		limiter, err := server.New(server.Config{
			Policies: []server.Policy{policy},
			Store:    store,
			OnError:  func(_ *http.Request, err error) { b.Error(err) },
		})
		require.NoError(b, err)
		h := limiter.Handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
		r := httptest.NewRequest(http.MethodGet, "/", nil)
		request := func() { h.ServeHTTP(httptest.NewRecorder(), r) }

		for _, workers := range []int{1, 2, 16} {
			b.Run(fmt.Sprintf("%s/workers=%d", policy.Name, workers), func(b *testing.B) {
				var bare, ours time.Duration
				for b.Loop() {
					bare += timeTurn(workers, incr)
					ours += timeTurn(workers, request)
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(float64(b.N*workers*turn)/ours.Seconds(), "requests/s")
				b.ReportMetric(bare.Seconds()/ours.Seconds(), "x-INCR")
			})
		}
	}
}

const turn = 200 // calls by each worker

func timeTurn(workers int, call func()) time.Duration {
	start := time.Now()
	var wg sync.WaitGroup
	for range workers {
		wg.Go(func() {
			for range turn {
				call()
			}
		})
	}
	wg.Wait()
	return time.Since(start)
}
