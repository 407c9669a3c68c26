package server

import "time"

// A table holds counters of one policy in memory. They expire a whole map at a
// time, so no request ever waits for a sweep.
type table struct {
	policy    string
	algorithm Algorithm
	window    time.Duration
	created   time.Time

	// now and end, the end of the current window, are on the table's clock: Unix
	// time for a fixed window, monotonic time since created for a token bucket.
	now, end time.Duration

	// current has the counters written in this window. previous has the token
	// buckets last written in the one before; any older are full again.
	current, previous map[uint64]int64
}

func newTable(c *Charge, now time.Time) *table {
	t := &table{policy: c.Policy, algorithm: c.Algorithm, window: c.Window, created: now}
	t.advance(now)
	return t
}

func (t *table) len() int { return len(t.current) + len(t.previous) }

// advance sets the table's clock, and returns how many counters that expired.
func (t *table) advance(now time.Time) (expired int) {
	if t.algorithm == TokenBucket {
		t.now = now.Sub(t.created)
	} else {
		t.now = time.Duration(now.UnixNano())
	}
	switch {
	case t.now < t.end-t.window:
		// The wall clock was set back. The counts stand, but only until the
		// next boundary.
	case t.now < t.end:
		return 0
	case t.algorithm == TokenBucket && t.now < t.end+t.window:
		expired, t.current, t.previous = len(t.previous), nil, t.current
	default:
		expired, t.current, t.previous = t.len(), nil, nil
	}
	t.end = t.now - t.now%t.window + t.window
	return expired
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
