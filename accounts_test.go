package ratepace_test

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/ratepace/ratepace"
)

// perAccount returns a Transport to an API that sends no counts, and allows each account so many
// calls in a window. early counts the calls that came while their account had been told to wait.
func perAccount(quota int, window time.Duration) (tr *ratepace.Transport, early *atomic.Int64) {
	const roundTrip = 50 * time.Millisecond
	type count struct {
		used         int
		end, refused time.Time
	}
	var mu sync.Mutex
	counts, early := map[string]count{}, new(atomic.Int64)
	tr, _ = scripted(func(_ int, req *http.Request) (*http.Response, error) {
		defer time.Sleep(roundTrip)
		mu.Lock()
		defer mu.Unlock()
		c, now := counts[req.URL.Path], time.Now()
		defer func() { counts[req.URL.Path] = c }()
		if !now.Before(c.end) {
			c = count{end: now.Truncate(window).Add(window)}
		}
		if c.used++; c.used <= quota {
			return reply(http.StatusOK)(), nil
		}
		if c.refused.IsZero() {
			c.refused = now
		} else if now.Sub(c.refused) > roundTrip {
			early.Add(1)
		}
		return reply(http.StatusTooManyRequests, fmt.Sprint("Retry-After: ", math.Ceil(time.Until(c.end).Seconds())))(), nil
	})
	return tr, early
}

func orders(ctx context.Context, account int) *http.Request {
	return request(ctx, "GET", fmt.Sprintf("/accounts/%d/orders", account), "")
}

func TestEachAccountsHiddenLimitIsUsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const calls, callsEach = 800, 25
		tr, early := perAccount(10, 10*time.Second)
		var next atomic.Int64
		start := time.Now()
		crowd(64, func(int) {
			for i := next.Add(1); i <= calls; i = next.Add(1) {
				succeed(t, tr, orders(t.Context(), int(i)/callsEach))
			}
		})()
		assert.Less(t, time.Since(start), 4*time.Minute, "at one account's rate it takes over 13")
		assert.Zero(t, early.Load())
	})
}

// Accounts that are spent one after another would be the two refused tests that a scope is allowed.
func TestAccountsThatAreSpentTogetherDoNotHoldTheOthers(t *testing.T) {
	for _, spent := range []int{3, 10} {
		inBubble(t, fmt.Sprint(spent, " are spent"), func(t *testing.T) {
			tr, early := perAccount(20, time.Hour)
			imports := crowd(spent, func(account int) {
				for range 25 {
					time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second)))
					succeed(t, tr, orders(t.Context(), account))
				}
			})
			for i := range 50 {
				time.Sleep(time.Minute)
				ctx, cancel := context.WithTimeout(t.Context(), 40*time.Second)
				succeed(t, tr, orders(ctx, 100+i%9))
				cancel()
			}
			imports()
			assert.Zero(t, early.Load())
		})
	}
}
