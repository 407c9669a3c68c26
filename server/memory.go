package server

import (
	"context"
	"errors"
	"hash/maphash"
	"slices"
	"sync"
	"time"
)

const defaultMaxKeys = 1_500_000

// ErrStoreFull is the error of a [MemoryStore] that has no room for a caller.
var ErrStoreFull = errors.New("server: the memory store is full")

// A MemoryStore is a [Store] for one process. The zero value is ready to use.
//
// A fixed window's counters are freed when it ends, and a token bucket's within
// two windows of their last use. There is no goroutine and nothing to close.
//
// To keep counters small, it tells callers apart by a 63-bit hash with a secret
// seed. Among a million callers, the odds that any two share a counter are
// about one in twenty million. A key never shares one with an address.
type MemoryStore struct {
	// MaxKeys caps the callers that each policy tracks at once. Nobody's count
	// is dropped to make room: at the cap, a new caller fails with
	// [ErrStoreFull], and is treated as [Config.FailClosed] says, until counters
	// expire. Below 1 it means 1,500,000. Set it before the first use.
	MaxKeys int

	mu     sync.Mutex // guards the rest, and the tables' contents
	seed   maphash.Seed
	start  time.Time // the first use; zero on the token buckets' clock
	tables []*table
}

// Count implements [Store].
func (s *MemoryStore) Count(_ context.Context, a Attempt) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Read under the lock, the time never falls behind a window that another
	// request has already opened.
	return s.countLocked(a, time.Now())
}

func (s *MemoryStore) countLocked(a Attempt, now time.Time) error {
	if s.start.IsZero() {
		s.start, s.seed = now, maphash.MakeSeed()
	}
	id := maphash.Comparable(s.seed, a.Caller) << 1
	if a.Caller.kind == keyCaller {
		id |= 1
	}

	// Every counter is read before any is written, so that a full table or a
	// charge that does not fit leaves nothing to undo.
	tables := make([]*table, 0, 8)
	admitted := true
	for i := range a.Charges {
		c := &a.Charges[i]
		t := s.tableLocked(c, now)
		if known := t.read(id, c); !known && t.len() >= s.maxKeys() {
			return ErrStoreFull
		}
		tables = append(tables, t)
		admitted = admitted && c.fits()
	}
	for i, t := range tables {
		if c := &a.Charges[i]; c.Cost > 0 && (admitted || c.Algorithm == FixedWindow) {
			t.write(id, c)
		}
	}
	return nil
}

func (s *MemoryStore) maxKeys() int {
	if s.MaxKeys > 0 {
		return s.MaxKeys
	}
	return defaultMaxKeys
}

// tableLocked returns the table for a charge's policy, brought up to now.
func (s *MemoryStore) tableLocked(c *Charge, now time.Time) *table {
	for _, t := range s.tables {
		if t.policy == c.Policy && t.algorithm == c.Algorithm && t.window == c.Window {
			t.advance(now)
			return t
		}
	}
	t := &table{policy: c.Policy, algorithm: c.Algorithm, window: c.Window, start: s.start}
	t.advance(now)
	s.tables = append(s.tables, t)
	s.expireLaterLocked(t)
	return t
}

// expireLaterLocked frees a table's counters on time, even if no request comes.
// The timers end with the last counter, and then the store can be collected.
func (s *MemoryStore) expireLaterLocked(t *table) {
	time.AfterFunc(t.end-t.now, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if t.advance(time.Now()); t.len() > 0 {
			s.expireLaterLocked(t)
			return
		}
		s.tables = slices.DeleteFunc(s.tables, func(other *table) bool { return other == t })
	})
}

// A table holds one policy's counters. They expire a whole map at a time, so no
// request ever waits for a sweep.
type table struct {
	policy    string
	algorithm Algorithm
	window    time.Duration
	start     time.Time

	// now and end, the end of the current window, are on the table's clock: the
	// wall clock for a fixed window, the monotonic one for a token bucket.
	now, end time.Duration

	// current has the counters written in this window. previous has the token
	// buckets last written in the one before; any older are full again.
	current, previous map[uint64]int64
}

func (t *table) len() int { return len(t.current) + len(t.previous) }

func (t *table) advance(now time.Time) {
	if t.algorithm == TokenBucket {
		t.now = now.Sub(t.start)
	} else {
		t.now = time.Duration(now.UnixNano())
	}
	switch {
	case t.now < t.end-t.window:
		// The wall clock was set back. The counts stand, but only until the
		// next boundary.
	case t.now < t.end:
		return
	case t.algorithm == TokenBucket && t.now < t.end+t.window:
		t.current, t.previous = nil, t.current
	default:
		t.current, t.previous = nil, nil
	}
	t.end = t.now - t.now%t.window + t.window
}

// read fills in c from a caller's counter, and reports whether there is one.
func (t *table) read(id uint64, c *Charge) (known bool) {
	counter, known := t.current[id]
	if t.algorithm == FixedWindow {
		c.Used, c.Reset = counter, t.end-t.now
		return known
	}
	if !known {
		counter, known = t.previous[id]
	}
	c.Reset = max(time.Duration(counter)-t.now, 0)
	return known
}

// write applies a charge that read has filled in.
func (t *table) write(id uint64, c *Charge) {
	if t.current == nil {
		t.current = make(map[uint64]int64)
	}
	if t.algorithm == FixedWindow {
		t.current[id] = min(c.Used+c.Cost, maxQuota+1)
		return
	}
	t.current[id] = int64(t.now + c.Reset + c.Refill())
	delete(t.previous, id)
}
