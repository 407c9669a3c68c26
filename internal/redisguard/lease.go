package redisguard

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

// A lease lets calls skip the goroutine and the timer of [watch], whose thread
// wake-ups can take longer than a round trip to a nearby Redis.
//
// It lasts a tenth of the timeout from the start of a watched call that was
// answered, so it exists only while Redis is prompt. Calls under it run on their
// own goroutines, when a connection is idle. Socket deadlines bound their reads
// and writes, and one shared timer bounds the dial or the wait for the pool of a
// call that loses that connection, which may so take the timeout twice.
type lease struct {
	client   *redis.Client // shares the user's pool and hooks, but has our timeout
	until    time.Time     // the last moment to start a call
	deadline time.Time
	expired  chan struct{} // closed at the deadline
}

// renewLease follows an answer to a watched call that began at start.
func (g *Guard) renewLease(start time.Time) {
	client, ok := g.client.(*redis.Client) // the only kind with WithTimeout
	now, until := time.Now(), start.Add(g.timeout/10)
	if l := g.lease.Load(); !ok || now.After(until) || l != nil && now.Before(l.until) {
		return
	}
	l := &lease{
		client:   client.WithTimeout(g.timeout),
		until:    until,
		deadline: now.Add(g.timeout),
		expired:  make(chan struct{}),
	}
	time.AfterFunc(g.timeout, func() { close(l.expired) })
	g.lease.Store(l)
}

func (l *lease) covers(start time.Time) bool {
	return l != nil && start.Before(l.until) && l.client.PoolStats().IdleConns > 0
}

// A leasedContext has a caller's values and a lease's deadline.
type leasedContext struct {
	context.Context
	lease *lease
}

func (c leasedContext) Deadline() (time.Time, bool) { return c.lease.deadline, true }
func (c leasedContext) Done() <-chan struct{}       { return c.lease.expired }

func (c leasedContext) Err() error {
	select {
	case <-c.lease.expired:
		return context.DeadlineExceeded
	default:
		return nil
	}
}
