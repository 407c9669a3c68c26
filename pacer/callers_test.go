package pacer

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func quietPacer() *Pacer { return &Pacer{Logger: slog.New(slog.DiscardHandler)} }

const callTimeout = 30 * time.Second

// spentFor returns a Pacer whose only budget is spent for so long.
func spentFor(t *testing.T, d time.Duration) *Pacer {
	p, spent := quietPacer(), reading(0)
	spent.Limits[0].Reset = d
	require.True(t, send(p, Request{}, spent))
	return p
}

// sendInTime makes a call with a deadline, and returns how long it waited.
func sendInTime(t *testing.T, p *Pacer) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(t.Context(), callTimeout)
	defer cancel()
	asked := time.Now()
	ticket, err := p.Admit(ctx, Request{})
	if err == nil {
		ticket.Done(OutcomeServed, reading(1e9))
		ticket.Release()
	}
	return time.Since(asked), err
}

func TestALoneCallThatCannotBeSentInTimeFailsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := spentFor(t, 10*time.Minute)
		for range 20 {
			waited, err := sendInTime(t, p)
			assert.ErrorIs(t, err, ErrWaitTooLong)
			assert.Zero(t, waited)
			time.Sleep(10 * time.Second)
		}
	})
}

func TestAPoolDoesNotBurnThroughItsBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const workers, jobsEach, reset = 8, 50, 2 * time.Minute
		p := spentFor(t, reset)
		var failed atomic.Int64
		var pool sync.WaitGroup
		for range workers {
			pool.Go(func() {
				for range jobsEach {
					if waited, err := sendInTime(t, p); err != nil {
						failed.Add(1)
						assert.ErrorIs(t, err, ErrWaitTooLong)
						assert.Less(t, waited, callTimeout)
					}
				}
			})
		}
		pool.Wait()
		// Each worker loses a job for each timeout that the wait spans, and the first few fail at once.
		assert.InDelta(t, workers*int(reset/callTimeout), failed.Load(), workers)
	})
}

func TestAPoolIsNotKeptForAResetBeyondMaxWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := spentFor(t, 24*time.Hour)
		for range 20 {
			waited, err := sendInTime(t, p)
			assert.ErrorIs(t, err, ErrWaitTooLong)
			assert.Zero(t, waited)
		}
	})
}

const mostRetries = 100

// retry sends a request that always ends the same way, and returns how often it could be
// tried again, up to mostRetries. So many other calls succeed after each attempt.
func retry(t *testing.T, p *Pacer, o Outcome, reply Reading, successes int) (retries int) {
	ticket, err := p.Admit(t.Context(), Request{})
	require.NoError(t, err)
	for ; retries < mostRetries; retries++ {
		ticket.Done(o, reply)
		for range successes {
			require.True(t, send(p, Request{}, Reading{}))
		}
		if ticket, err = ticket.Again(t.Context(), time.Second); err != nil {
			require.ErrorIs(t, err, ErrWaitTooLong)
			require.ErrorContains(t, err, "budget for retries")
			return retries
		}
	}
	ticket.Release()
	return retries
}

func TestBrokenItemsSpendTheBudgetForRetries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := quietPacer()
		first := retry(t, p, OutcomeFault, Reading{}, 1)
		assert.Less(t, first, mostRetries)
		for range 10 {
			retries := retry(t, p, OutcomeFault, Reading{}, 1)
			assert.Positive(t, retries, "a passing fault is always retried")
			assert.Less(t, retries, 5)
		}

		for range 1000 {
			send(p, Request{}, Reading{})
		}
		assert.Equal(t, first, retry(t, p, OutcomeFault, Reading{}, 1), "successes earn the budget back, and no more")
	})
}

func TestWhatTheBudgetForRetriesBounds(t *testing.T) {
	for name, tt := range map[string]struct {
		outcome   Outcome
		reply     Reading
		successes int
		bounded   bool
	}{
		"refusals":                           {OutcomeServed, Reading{Refused: true, RetryAfter: time.Second}, 0, false},
		"an outage":                          {OutcomeFault, Reading{}, 0, false},
		"an outage, with plenty of quota":    {OutcomeFault, reading(1e9), 0, false},
		"an outage that spends scarce quota": {OutcomeFault, reading(1000), 0, true},
		"faults among successes":             {OutcomeFault, Reading{}, 1, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			assert.Equal(t, tt.bounded, retry(t, quietPacer(), tt.outcome, tt.reply, tt.successes) < mostRetries, name)
		})
	}
}

func TestWaitersStartGraduallyAfterForget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := spentFor(t, time.Hour)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var sent atomic.Int64
		for range 100 {
			go func() {
				if _, err := p.Admit(ctx, Request{}); err == nil {
					sent.Add(1)
				}
			}()
		}
		synctest.Wait()
		p.Forget(Request{})
		synctest.Wait()
		assert.EqualValues(t, 1, sent.Load())
	})
}
