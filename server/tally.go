package server

import (
	"context"
	"math"
	"slices"
	"time"
)

// A standing is where a request leaves its caller under one policy.
type standing struct {
	*rule
	quota, cost int64

	remaining int64
	reset     time.Duration
	exceeded  bool // the request did not fit
	blocking  bool // the request was over a limit, and a retry would not fit this one until reset
}

// oversized reports that the request can never fit, however long it waits.
func (s *standing) oversized() bool { return s.cost > s.quota }

// requestsLeft returns how many more requests like this one would fit.
func (s *standing) requestsLeft() int64 {
	if s.cost == 0 {
		return math.MaxInt64
	}
	return s.remaining / s.cost
}

// A tally is one request's standing under each policy that covers it. Tallies
// are pooled, for the sake of their buffers.
type tally struct {
	standings []standing
	charges   []Charge // parallel to standings

	counted   bool // the Store answered, so the standings have figures
	exceeded  bool // some policy is exceeded
	oversized bool // some policy can never admit the request

	scratch []byte
	slab    slab
}

func (t *tally) clear() {
	t.standings, t.charges = t.standings[:0], t.charges[:0]
	t.counted, t.exceeded, t.oversized = false, false, false
}

// count charges the request to the store and works out the standings.
func (t *tally) count(ctx context.Context, store Store, caller Caller) error {
	t.oversized = slices.ContainsFunc(t.standings, func(s standing) bool { return s.oversized() })
	for i := range t.standings {
		s := &t.standings[i]
		c := Charge{Policy: s.Name, Algorithm: s.Algorithm, Window: s.Window, Quota: s.quota}
		// One mistaken request should not empty its caller's windows.
		if !t.oversized {
			c.Cost = s.cost
		}
		t.charges = append(t.charges, c)
	}
	if err := store.Count(ctx, Attempt{Caller: caller, Charges: t.charges}); err != nil {
		return err
	}

	t.counted = true
	for i := range t.standings {
		s := &t.standings[i]
		s.exceeded = s.oversized() || !t.charges[i].fits()
		t.exceeded = t.exceeded || s.exceeded
	}
	for i := range t.standings {
		if s := &t.standings[i]; s.Algorithm == TokenBucket {
			s.settleBucket(&t.charges[i], t.exceeded)
		} else {
			s.settleWindow(&t.charges[i], t.exceeded)
		}
	}
	return nil
}

func (s *standing) settleWindow(c *Charge, overLimit bool) {
	s.remaining, s.reset = max(c.Quota-c.Used-c.Cost, 0), c.Reset
	// The attempt counts, so it may itself have taken the room that its retry
	// needs.
	s.blocking = overLimit && (s.exceeded || s.remaining < c.Cost)
}

func (s *standing) settleBucket(c *Charge, overLimit bool) {
	untilFull := c.Reset
	if !overLimit {
		untilFull += c.Refill()
	}
	s.remaining = scale(int64(max(c.Window-untilFull, 0)), c.Quota, int64(c.Window))
	s.reset = untilFull
	// Retry-After should not end before the reported reset, and need not last
	// until the bucket is full. So here both say when the request will fit.
	if s.blocking = s.exceeded; s.blocking && !s.oversized() {
		s.reset = untilFull + c.Refill() - c.Window
	}
}

// tightest returns the policy with room for the fewest further requests, and
// among equals the one that resets last.
func (t *tally) tightest() *standing {
	tightest := &t.standings[0]
	for i := 1; i < len(t.standings); i++ {
		s := &t.standings[i]
		left, least := s.requestsLeft(), tightest.requestsLeft()
		if left < least || left == least && s.reset > tightest.reset {
			tightest = s
		}
	}
	return tightest
}

// retryAfter returns the seconds until every policy would admit a retry.
func (t *tally) retryAfter() int64 {
	var longest time.Duration
	for i := range t.standings {
		if s := &t.standings[i]; s.blocking {
			longest = max(longest, s.reset)
		}
	}
	return seconds(longest)
}

// seconds rounds up, to at least 1, so that a client never comes back early.
func seconds(d time.Duration) int64 {
	return max(int64((d+time.Second-1)/time.Second), 1)
}
