package ratepace_test

import (
	"fmt"
	"math"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/ratepace/ratepace"
)

// These tests are of what the pacer has learned and must unlearn, or has not been told.

// A windowAPI is a fixed window that a test can change between batches.
type windowAPI struct {
	*testing.T
	transport *ratepace.Transport

	quota  int
	length time.Duration
	cost   int                  // of each call; zero means 1
	edit   func(*http.Response) // may be nil

	mu             sync.Mutex
	used, refusals int
	end            time.Time
}

func newWindowAPI(t *testing.T, quota int, length time.Duration) *windowAPI {
	api := &windowAPI{T: t, quota: quota, length: length, end: time.Now().Add(length)}
	api.transport = &ratepace.Transport{Base: api, Logger: quiet}
	return api
}

// spend takes an amount if it fits. Tests call it to stand for another program.
func (api *windowAPI) spend(amount int) (fits bool) {
	for !time.Now().Before(api.end) {
		api.end, api.used = api.end.Add(api.length), 0
	}
	if api.used+amount > api.quota {
		return false
	}
	api.used += amount
	return true
}

// block refuses everything for so long, as a penalty does.
func (api *windowAPI) block(d time.Duration) { api.used, api.end = api.quota, time.Now().Add(d) }

func (api *windowAPI) RoundTrip(*http.Request) (*http.Response, error) {
	time.Sleep(50 * time.Millisecond)
	defer time.Sleep(50 * time.Millisecond)
	api.mu.Lock()
	defer api.mu.Unlock()
	code := http.StatusOK
	if !api.spend(max(api.cost, 1)) {
		code, api.refusals = http.StatusTooManyRequests, api.refusals+1
	}
	resp := reply(code, fmt.Sprint("X-RateLimit-Limit: ", api.quota), fmt.Sprint("X-RateLimit-Remaining: ", api.quota-api.used),
		fmt.Sprint("X-RateLimit-Reset: ", math.Ceil(time.Until(api.end).Seconds())))()
	if api.edit != nil {
		api.edit(resp)
	}
	return resp, nil
}

// batch makes so many calls, expects none to fail, and returns how long they took.
func (api *windowAPI) batch(calls, workers int) time.Duration {
	api.Helper()
	var next, failed atomic.Int64
	start := time.Now()
	crowd(workers, func(int) {
		for i := next.Add(1); i <= int64(calls); i = next.Add(1) {
			code, err := status(api.transport, request(api.Context(), "GET", fmt.Sprint("/items/", i), ""))
			if err != nil || code == http.StatusTooManyRequests {
				failed.Add(1)
			}
		}
	})()
	assert.Zero(api, failed.Load(), "calls failed")
	return time.Since(start)
}

func TestALimitThatHasGoneIsForgotten(t *testing.T) {
	for _, used := range []int{80, 100} {
		inBubble(t, fmt.Sprintf("a plan is raised with %d of 100 used", used), func(t *testing.T) {
			api := newWindowAPI(t, 100, 24*time.Hour)
			api.batch(used, 4)
			api.quota = 10_000
			time.Sleep(2 * time.Hour)
			assert.Less(t, api.batch(500, 4), 20*time.Second)
		})
	}
	for code, bound := range map[int]time.Duration{http.StatusOK: 20 * time.Second, http.StatusNotFound: 2 * time.Minute} {
		inBubble(t, fmt.Sprintf("a %d with no count comes from ahead of the limiter", code), func(t *testing.T) {
			api := newWindowAPI(t, 100, 24*time.Hour)
			api.batch(10, 4)
			api.edit = func(r *http.Response) { r.StatusCode, r.Header = code, http.Header{} }
			assert.Less(t, api.batch(300, 4), bound)
		})
	}
	inBubble(t, "only refusals name it", func(t *testing.T) {
		api := newWindowAPI(t, 60, time.Minute)
		api.edit = func(r *http.Response) {
			if r.StatusCode == http.StatusOK {
				r.Header = http.Header{}
			}
		}
		api.batch(100, 4)
		known := api.refusals
		api.batch(2000, 16)
		assert.LessOrEqual(t, api.refusals-known, 30, "it is kept while the batch goes on")

		api.quota = 6000
		time.Sleep(time.Hour)
		assert.Less(t, api.batch(3000, 16), time.Minute)
	})
}

func TestWaitersDoNotRushALimitThatOnlySeemsToHaveGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := newWindowAPI(t, 100, 3*time.Hour)
		api.batch(100, 4)
		time.Sleep(2 * time.Hour)
		api.edit = func(r *http.Response) { r.StatusCode, r.Header, api.edit = http.StatusBadRequest, http.Header{}, nil }
		api.batch(64, 64)
		assert.LessOrEqual(t, api.refusals, 3)
	})
}

func TestAPassingTroubleDoesNotSetThePace(t *testing.T) {
	inBubble(t, "a block for a minute", func(t *testing.T) {
		api := newWindowAPI(t, 2, time.Second)
		api.batch(120, 8)
		api.block(time.Minute)
		api.batch(1, 1)
		time.Sleep(time.Hour)
		assert.Less(t, api.batch(200, 8), 110*time.Second)
	})
	inBubble(t, "a minute of refusals with plenty left", func(t *testing.T) {
		api := newWindowAPI(t, 10_000, time.Hour)
		api.spend(6000)
		ends := time.Now().Add(time.Minute)
		api.edit = func(r *http.Response) {
			if time.Now().Before(ends) {
				r.StatusCode = http.StatusTooManyRequests
			}
		}
		assert.Less(t, api.batch(10, 1), 5*time.Minute)
	})
	inBubble(t, "a refusal with no reset, after hours of quiet", func(t *testing.T) {
		api := newWindowAPI(t, 60, time.Minute)
		api.edit = func(r *http.Response) { r.Header.Del("X-RateLimit-Reset") }
		api.batch(5, 4)
		time.Sleep(3 * time.Hour)
		api.spend(60)
		api.batch(1, 1)
		time.Sleep(10 * time.Minute)
		assert.Less(t, api.batch(300, 4), 6*time.Minute)
	})
	inBubble(t, "another program that has stopped", func(t *testing.T) {
		api := newWindowAPI(t, 5000, time.Hour)
		for _, others := range []int{0, 900, 1100, 1000} {
			api.spend(others)
			api.batch(1, 1)
			time.Sleep(20 * time.Second)
		}
		assert.Less(t, api.batch(500, 64), 5*time.Minute)
	})
	inBubble(t, "another program's tokens do not make a prompt too large to resend", func(t *testing.T) {
		const quota = 30_000
		tokens := func(code, left int, more ...string) *http.Response {
			return reply(code, append(more, fmt.Sprint("x-ratelimit-limit-tokens: ", quota), fmt.Sprint("x-ratelimit-remaining-tokens: ", left),
				fmt.Sprintf("x-ratelimit-reset-tokens: %dms", 2*(quota-left)))...)()
		}
		const small = 10
		tr, _ := scripted(func(n int, _ *http.Request) (*http.Response, error) {
			if n == small {
				return tokens(http.StatusTooManyRequests, quota, "Retry-After: 1"), nil
			}
			return tokens(http.StatusOK, quota-8000), nil
		})
		chat := func(words int) {
			body := `{"model":"m","max_tokens":16,"messages":[{"role":"user","content":"` + strings.Repeat("word ", words) + `"}]}`
			succeed(t, tr, request(t.Context(), "POST", "/v1/chat/completions", body, "Content-Type: application/json"))
			time.Sleep(20 * time.Second)
		}
		for range small {
			chat(5)
		}
		chat(400)
	})
}

func TestCostlyCallsWaitForTheResetWithNoRetryAfter(t *testing.T) {
	inBubble(t, "the cost has been learned", func(t *testing.T) {
		api := newWindowAPI(t, 1000, time.Hour)
		api.cost = 7
		api.batch(400, 8)
		assert.LessOrEqual(t, api.refusals, 2, "one for each window that is spent")
	})
	inBubble(t, "too few fit to learn it by", func(t *testing.T) {
		api := newWindowAPI(t, 100, time.Hour)
		api.cost = 40
		api.batch(20, 4)
	})
}

func TestABatchOfNotFoundsGetsUpToSpeed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := newWindowAPI(t, 1, time.Hour)
		api.edit = func(r *http.Response) { r.StatusCode, r.Header = http.StatusNotFound, http.Header{} }
		assert.Less(t, api.batch(6000, 200), 4*time.Second, "unpaced, it takes 3 s")
	})
}
