package redisguard_test

import (
	"context"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratepace/ratepace/internal/redisguard"
	"github.com/ratepace/ratepace/internal/redistest"
)

// The client here would wait for ever, so that returning at all shows the bound.
func TestLeasedCallsAreBoundedToo(t *testing.T) {
	addr := redistest.Start(t).Addr
	type traceKey struct{}
	ctx := context.WithValue(context.Background(), traceKey{}, "trace")

	for name, hang := range map[string]func(context.Context, redis.UniversalClient) error{
		"reading": func(ctx context.Context, c redis.UniversalClient) error {
			return c.Do(ctx, "BLPOP", "empty", 0).Err() // never answered
		},
		"waiting on the context": func(ctx context.Context, _ redis.UniversalClient) error {
			<-ctx.Done()
			return ctx.Err()
		},
	} {
		t.Run(name, func(t *testing.T) {
			client := redis.NewClient(&redis.Options{Addr: addr, ReadTimeout: -2, WriteTimeout: -2})
			defer client.Close()
			guard := redisguard.New(client, 0)

			// A busy machine may need several tries at a prompt answer.
			var err error
			require.Eventually(t, func() bool {
				var leased bool
				leased, err = redisguard.Do(ctx, guard, func(ctx context.Context, c redis.UniversalClient) (bool, error) {
					assert.Equal(t, "trace", ctx.Value(traceKey{}))
					if c == redis.UniversalClient(client) {
						return false, c.Ping(ctx).Err()
					}
					return true, hang(ctx, c)
				})
				return leased
			}, 20*time.Second, time.Millisecond)
			assert.ErrorIs(t, err, redisguard.ErrTimeout)
		})
	}
}
