package server_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ratepace/ratepace/server"
)

// A bareWriter adds no cost of its own to a benchmark.
type bareWriter http.Header

func (w bareWriter) Header() http.Header       { return http.Header(w) }
func (bareWriter) Write(p []byte) (int, error) { return len(p), nil }
func (bareWriter) WriteHeader(int)             {}

func benchHandler(b *testing.B, cfg server.Config) http.Handler {
	limiter, err := server.New(cfg)
	require.NoError(b, err)
	return limiter.Handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
}

func benchRequest(by string, i int) *http.Request {
	r := &http.Request{Header: http.Header{}, RemoteAddr: fmt.Sprintf("10.%d.%d.%d:4321", i>>16, i>>8&255, i&255)}
	if by == "key" {
		r.Header.Set("Authorization", fmt.Sprintf("Bearer sk-%040d", i))
	}
	return r
}

func BenchmarkHandler(b *testing.B) {
	for _, by := range []string{"address", "key"} {
		for _, callers := range []int{1, 10_000} {
			requests := make([]*http.Request, callers)
			for i := range requests {
				requests[i] = benchRequest(by, i)
			}
			h := benchHandler(b, server.Config{Policies: []server.Policy{{Name: "public", Quota: 1e9, Window: time.Minute}}})
			serve := func(more func() bool) {
				w := bareWriter{}
				for i := rand.N(callers); more(); i++ {
					clear(w)
					h.ServeHTTP(w, requests[i%callers])
				}
			}
			b.Run(fmt.Sprintf("by=%s/callers=%d/serial", by, callers), func(b *testing.B) {
				b.ReportAllocs()
				serve(b.Loop)
			})
			b.Run(fmt.Sprintf("by=%s/callers=%d/parallel", by, callers), func(b *testing.B) {
				b.ReportAllocs()
				b.RunParallel(func(pb *testing.PB) { serve(pb.Next) })
			})
		}
	}
}

// BenchmarkHeapPerKey reports what a million callers add to the live heap.
func BenchmarkHeapPerKey(b *testing.B) {
	const callers = 1_000_000
	liveHeap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	for name, algorithm := range map[string]server.Algorithm{"window": server.FixedWindow, "bucket": server.TokenBucket} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				// The window is long so that it does not end during the run.
				h := benchHandler(b, server.Config{
					Policies: []server.Policy{{Name: "public", Quota: 120, Window: 24 * time.Hour, Algorithm: algorithm}},
					OnError:  func(_ *http.Request, err error) { b.Fatal(err) },
				})
				before := liveHeap()
				for i := range callers {
					h.ServeHTTP(httptest.NewRecorder(), benchRequest("key", i))
				}
				b.ReportMetric((liveHeap()-before)/callers, "B/key")
				runtime.KeepAlive(h)
			}
		})
	}
}
