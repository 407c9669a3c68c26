package server_test

import (
	"fmt"
	"net/http"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"

	"github.com/ratepace/ratepace/server"
	"github.com/ratepace/ratepace/server/internal/storetest"
)

func TestMemoryStoreConforms(t *testing.T) {
	for name, check := range storetest.Cases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { check(t, new(server.MemoryStore)) })
		})
	}
}

func TestFloodOfKeysResetsNobody(t *testing.T) {
	for _, p := range []server.Policy{perMinute("p", 2), asBucket(perMinute("p", 2))} {
		synctest.Test(t, func(t *testing.T) {
			var full atomic.Int64
			h := storetest.Handler(t, server.Config{
				Policies: []server.Policy{p},
				Store:    &server.MemoryStore{MaxKeys: 100},
				OnError: func(_ *http.Request, err error) {
					assert.ErrorIs(t, err, server.ErrStoreFull)
					full.Add(1)
				},
			})
			flood := func(round int) {
				var wg sync.WaitGroup
				for i := range 500 {
					wg.Go(func() { get(h, "Authorization", fmt.Sprint("Bearer ", round, "-", i)) })
				}
				wg.Wait()
			}

			getTimes(h, 2)
			flood(1)
			assert.EqualValues(t, 500-99, full.Swap(0))
			assert.Equal(t, http.StatusTooManyRequests, get(h).Code)

			w := get(h, "Authorization", "Bearer latecomer")
			assert.Equal(t, http.StatusOK, w.Code)
			assert.Equal(t, http.Header{"Ratelimit-Policy": {`"p";q=2;w=60`}}, w.Header())

			time.Sleep(2*time.Minute + time.Second)
			full.Store(0)
			flood(2)
			assert.EqualValues(t, 500-100, full.Load(), "all the room came back")
		})
	}
}

func TestFullStoreChargesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		extra := perMinute("extra", 5)
		extra.Match = func(r *http.Request) bool { return r.Header.Get("Extra") != "" }
		h := storetest.Handler(t, server.Config{
			Policies:   []server.Policy{perMinute("p", 5), extra},
			Store:      &server.MemoryStore{MaxKeys: 1},
			FailClosed: true,
			OnError:    func(*http.Request, error) {},
		})
		get(h)
		assert.Equal(t, http.StatusServiceUnavailable, get(h, "Extra", "1").Code)
		assert.Equal(t, `"p";r=3;t=60`, get(h).Header().Get("RateLimit"))
	})
}

func TestBucketOutlivesTheWindowThatItWasEmptiedIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := storetest.Handler(t, server.Config{
			Policies: []server.Policy{asBucket(perMinute("p", 60))},
			Store:    &server.MemoryStore{MaxKeys: 1},
		})
		get(h)
		time.Sleep(59 * time.Second)
		getTimes(h, 60)
		for range 5 {
			time.Sleep(50 * time.Second)
			assert.Equal(t, `"p";r=49;t=11`, get(h).Header().Get("RateLimit"))
			getTimes(h, 49)
		}
	})
}

func TestIdleStoreFreesItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := new(server.MemoryStore)
		ref := weak.Make(store)
		get(storetest.Handler(t, server.Config{Store: store, Policies: []server.Policy{perMinute("a", 1), asBucket(perMinute("b", 1))}}))

		// Only its timers hold the store now, and they last as long as a counter.
		time.Sleep(2*time.Minute + time.Second)
		for range 3 { // a sync.Pool keeps its owner for two collections
			runtime.GC()
		}
		assert.Nil(t, ref.Value())
	})
}
