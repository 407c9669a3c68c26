// Package redisstore keeps a rate limiter's counts in Redis, so that all the
// replicas of a service enforce one quota.
//
// It works through any go-redis client: a single server, Sentinel or Cluster,
// running Redis 6.2 or later, or Valkey. A request is one atomic round trip
// however many policies cover it, on Redis's clock, so the replicas' clocks do
// not matter.
//
// Every key expires, and holds no credential:
//
//	ratepace:v1:{ip:203.0.113.7}:window:60:public
//	ratepace:v1:{key:9f86d081884c7d659a2feaa0c55ad015}:bucket:1:burst
package redisstore

import (
	"cmp"
	"context"
	_ "embed" // for the script
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratepace/ratepace/internal/redisguard"
	"github.com/ratepace/ratepace/server"
)

//go:embed count.lua
var countSource string

var countScript = redis.NewScript(countSource)

// Options adjust a [Store]. Every field is optional.
type Options struct {
	// Prefix starts every key, and may not contain braces. Limiters with the
	// same prefix share the counts of any policies that agree in name, algorithm
	// and window, so give each service its own. Empty means "ratepace".
	Prefix string

	// Timeout bounds a request's wait for Redis, whatever timeouts and retries
	// the client has. A request that must reconnect just as a busy Redis hangs
	// may wait twice as long. Zero means 250 ms.
	Timeout time.Duration
}

// A Store is a [server.Store] in Redis. It is safe for concurrent use.
//
// When Redis stops answering, the Store fails at once instead of making every
// request wait for the timeout. It tries again with about one request a second,
// and resumes as soon as one is answered. It never resends a count whose reply
// was lost, so no request is counted twice.
type Store struct {
	prefix string
	guard  *redisguard.Guard
}

// New returns a Store that uses client, which remains the caller's to close.
// Opts may be nil. New does not contact Redis, so a service can start during an
// outage.
func New(client redis.UniversalClient, opts *Options) (*Store, error) {
	opts = cmp.Or(opts, new(Options))
	switch {
	case client == nil:
		return nil, errors.New("redisstore: the client is nil")
	case strings.ContainsAny(opts.Prefix, "{}"):
		// Cluster would pick a key's slot by these braces and not by the caller.
		return nil, fmt.Errorf("redisstore: Options.Prefix %q must not contain braces", opts.Prefix)
	case opts.Timeout < 0:
		return nil, fmt.Errorf("redisstore: Options.Timeout must not be negative, as %v is", opts.Timeout)
	}
	return &Store{prefix: cmp.Or(opts.Prefix, "ratepace"), guard: redisguard.New(client, opts.Timeout)}, nil
}

// Count implements [server.Store].
func (s *Store) Count(ctx context.Context, a server.Attempt) error {
	keys := make([]string, len(a.Charges))
	args := make([]any, 0, 3*len(a.Charges))
	caller := a.Caller.String()
	for i := range a.Charges {
		c := &a.Charges[i]
		if c.Algorithm == server.TokenBucket {
			keys[i] = s.key(caller, "bucket", c)
			args = append(args, c.Window.Milliseconds(), c.Refill().Nanoseconds(), 0)
		} else {
			keys[i] = s.key(caller, "window", c)
			args = append(args, c.Window.Milliseconds(), c.Cost, c.Quota)
		}
	}

	count := func(ctx context.Context, client redis.UniversalClient) ([]int64, error) {
		return redisguard.RunOnce(ctx, client, countScript, keys, args...).Int64Slice()
	}
	reply, err := redisguard.Do(context.WithoutCancel(ctx), s.guard, count)
	if err != nil {
		return fmt.Errorf("redisstore: %w", err)
	}
	if len(reply) != 2*len(a.Charges) {
		return fmt.Errorf("redisstore: got %d numbers for %d counters", len(reply), len(a.Charges))
	}

	for i := range a.Charges {
		c := &a.Charges[i]
		c.Used, c.Reset = reply[2*i], time.Duration(reply[2*i+1])
		if c.Algorithm == server.FixedWindow {
			c.Reset *= time.Millisecond
		}
	}
	return nil
}

// key names a counter. The braces keep a caller's counters in one Cluster slot,
// and the policy's name comes last so that it may contain anything.
func (s *Store) key(caller, kind string, c *server.Charge) string {
	window := strconv.FormatInt(int64(c.Window/time.Second), 10)
	return s.prefix + ":v1:{" + caller + "}:" + kind + ":" + window + ":" + c.Policy
}
