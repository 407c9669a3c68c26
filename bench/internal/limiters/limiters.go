// Package limiters sets up rate-limiting servers from other projects, each as
// its own documentation suggests, for ratepace to be tried and timed against.
package limiters

import (
	"context"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/go-chi/httprate"
	"github.com/sethvargo/go-limiter/httplimit"
	"github.com/sethvargo/go-limiter/memorystore"
	"github.com/stretchr/testify/require"
	"github.com/throttled/throttled/v2"
	"github.com/throttled/throttled/v2/store/memstore"
	ulule "github.com/ulule/limiter/v3"
	"github.com/ulule/limiter/v3/drivers/middleware/stdlib"
	"github.com/ulule/limiter/v3/drivers/store/memory"
)

// A Limit is the number of requests that each caller may make in a window.
type Limit struct {
	Quota  int
	Window time.Duration
}

// A Key tells callers apart.
type Key func(*http.Request) string

// ByAddress is the [Key] of a caller's IP address.
func ByAddress(r *http.Request) string {
	host, _, _ := net.SplitHostPort(r.RemoteAddr) // net/http always sets a port
	return host
}

// ByBearer is the [Key] of a caller's credential.
func ByBearer(r *http.Request) string { return r.Header.Get("Authorization") }

func (k Key) withError(r *http.Request) (string, error) { return k(r), nil }

// A Middleware returns a limited handler that answers 200 with no body. It
// lives until the test ends.
type Middleware func(testing.TB, Limit, Key) http.Handler

// Accept is the handler behind every [Middleware].
var Accept = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})

// Httprate is go-chi/httprate, a sliding window counter.
func Httprate(_ testing.TB, l Limit, key Key) http.Handler {
	return httprate.LimitBy(l.Quota, l.Window, key.withError)(Accept)
}

// Throttled is throttled/throttled, a GCRA whose burst is the whole quota.
func Throttled(t testing.TB, l Limit, key Key) http.Handler {
	store, err := memstore.NewCtx(0) // no cap on keys, and so no LRU to slow it
	require.NoError(t, err)
	gcra, err := throttled.NewGCRARateLimiterCtx(store, throttled.RateQuota{
		MaxRate: throttled.PerDuration(l.Quota, l.Window), MaxBurst: l.Quota - 1,
	})
	require.NoError(t, err)
	gcra.SetMaxCASAttemptsLimit(1 << 20) // the default answers 500 when one key is contended
	limiter := throttled.HTTPRateLimiterCtx{RateLimiter: gcra, VaryBy: &throttled.VaryBy{Custom: key}}
	return limiter.RateLimit(Accept)
}

// Ulule is ulule/limiter, a fixed window opened by the first request.
func Ulule(_ testing.TB, l Limit, key Key) http.Handler {
	limiter := ulule.New(memory.NewStore(), ulule.Rate{Limit: int64(l.Quota), Period: l.Window})
	return stdlib.NewMiddleware(limiter, stdlib.WithKeyGetter(stdlib.KeyGetter(key))).Handler(Accept)
}

// Sethvargo is sethvargo/go-limiter, fixed windows that follow on from the
// first request.
func Sethvargo(t testing.TB, l Limit, key Key) http.Handler {
	store, err := memorystore.New(&memorystore.Config{Tokens: uint64(l.Quota), Interval: l.Window})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close(context.Background())) })
	limiter, err := httplimit.NewMiddleware(store, key.withError)
	require.NoError(t, err)
	return limiter.Handle(Accept)
}
