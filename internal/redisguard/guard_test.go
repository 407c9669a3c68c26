package redisguard_test

import (
	"context"
	"io"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratepace/ratepace/internal/redisguard"
)

const timeout = redisguard.DefaultTimeout

// A rig is a Guard whose calls are stand-ins, in virtual time.
type rig struct {
	guard *redisguard.Guard
	calls atomic.Int64
}

func inBubble(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		test(t, &rig{guard: redisguard.New(nil, 0)})
		time.Sleep(24 * time.Hour) // lets abandoned calls end
	})
}

// do makes a call that ignores its context and returns err after a delay.
func (r *rig) do(ctx context.Context, delay time.Duration, err error) (took time.Duration, _ error) {
	start := time.Now()
	_, got := redisguard.Do(ctx, r.guard, func(context.Context, redis.UniversalClient) (struct{}, error) {
		r.calls.Add(1)
		time.Sleep(delay)
		return struct{}{}, err
	})
	return time.Since(start), got
}

func (r *rig) answer(delay time.Duration, err error) error {
	_, got := r.do(context.Background(), delay, err)
	return got
}

func TestOnlyTheFirstCallWaitsForAHungRedis(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		took, err := r.do(t.Context(), time.Hour, nil)
		assert.Equal(t, timeout, took)
		assert.EqualError(t, err, "no reply from Redis within 250ms")

		took, err = r.do(t.Context(), time.Hour, nil)
		assert.Zero(t, took)
		assert.ErrorIs(t, err, redisguard.ErrDown)
		assert.ErrorIs(t, err, redisguard.ErrTimeout, "the cause is kept")
		assert.EqualValues(t, 1, r.calls.Load())
	})
}

func TestOneTrialAtATimeUntilRedisAnswers(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		require.Error(t, r.answer(time.Hour, nil))
		for trials := 1; trials <= 3; trials++ {
			time.Sleep(redisguard.Cooldown)
			var wg sync.WaitGroup
			for i := range 20 {
				wg.Go(func() {
					time.Sleep(time.Duration(i) * 10 * time.Millisecond)
					assert.Error(t, r.answer(time.Hour, nil))
				})
			}
			wg.Wait()
			assert.EqualValues(t, 1+trials, r.calls.Load())
		}

		time.Sleep(redisguard.Cooldown)
		assert.NoError(t, r.answer(0, nil))
		assert.NoError(t, r.answer(0, nil))
	})
}

func TestThreeFailuresInARowAreAnOutage(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		for _, err := range []error{io.EOF, io.EOF, nil, io.EOF, io.EOF, io.EOF} {
			assert.Equal(t, err, r.answer(0, err))
			time.Sleep(timeout)
		}
		assert.ErrorIs(t, r.answer(0, nil), redisguard.ErrDown)
	})
}

func TestAnErrorReplyIsAnAnswer(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		for range 10 {
			assert.Equal(t, redis.Nil, r.answer(0, redis.Nil))
		}
	})
}

func TestFailuresAmongAnswersAreNoOutage(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		go func() { assert.NoError(t, r.answer(timeout/2, nil)) }()
		assert.ErrorIs(t, r.answer(time.Hour, nil), redisguard.ErrTimeout)
		for range 10 {
			assert.Equal(t, io.EOF, r.answer(0, io.EOF))
		}
		assert.NoError(t, r.answer(0, nil))
	})
}

func TestACallerThatGivesUpIsNoOutage(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		for range 10 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
			took, err := r.do(ctx, time.Hour, nil)
			cancel()
			assert.Equal(t, time.Millisecond, took)
			assert.Equal(t, context.DeadlineExceeded, err)
		}
		assert.NoError(t, r.answer(0, nil))
	})
}

func TestAnAbandonedTrialIsFollowedByAnother(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		require.Error(t, r.answer(time.Hour, nil))
		time.Sleep(redisguard.Cooldown)
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		_, err := r.do(ctx, time.Hour, nil)
		require.ErrorIs(t, err, context.DeadlineExceeded)

		time.Sleep(timeout + redisguard.Cooldown)
		assert.NoError(t, r.answer(0, nil))
	})
}
