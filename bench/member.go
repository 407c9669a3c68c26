package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/ratepace/ratepace"
	"github.com/ratepace/ratepace/pacer/redisledger"
)

// memberCommand, as the first argument, makes this program one process of a
// fleet. The API's URL and Redis's address follow.
const memberCommand = "fleet-member"

// A receipt is a member's word that it is ready or has finished a job.
type receipt struct {
	Job   int
	Error string

	// Totals for the process so far.
	Sent, RedisTrips int64
}

// runMember does the jobs whose numbers arrive on stdin, and writes a receipt
// for each to stdout, after one to say that it is ready. It ends with stdin, and
// so with its parent. With no Redis address it paces alone.
func runMember(apiURL, redisAddr string) error {
	var sent atomic.Int64
	var trips tripCounter
	connections := newConnections()
	transport := &ratepace.Transport{Logger: quiet, Base: roundTripFunc(func(req *http.Request) (*http.Response, error) {
		sent.Add(1)
		return connections.RoundTrip(req)
	})}
	if redisAddr != "" {
		logging.Disable()
		client := redis.NewClient(&redis.Options{Addr: redisAddr})
		defer client.Close()
		client.AddHook(&trips)
		transport.Ledger = redisledger.New(client)
	}
	post := refunds(transport, apiURL)

	var mu sync.Mutex // guards out
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	if err := out.Encode(receipt{}); err != nil {
		return err
	}
	for {
		var r receipt
		if err := in.Decode(&r.Job); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		go func() {
			if err := post(context.Background(), r.Job); err != nil {
				r.Error = err.Error()
			}
			mu.Lock()
			defer mu.Unlock()
			r.Sent, r.RedisTrips = sent.Load(), trips.Load()
			_ = out.Encode(r) // fails only if the parent has gone, which ends stdin too
		}()
	}
}

// A tripCounter is a go-redis hook that counts commands and pipelines, whether
// or not they are answered.
type tripCounter struct{ atomic.Int64 }

func (*tripCounter) DialHook(next redis.DialHook) redis.DialHook { return next }

func (c *tripCounter) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		c.Add(1)
		return next(ctx, cmd)
	}
}

func (c *tripCounter) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		c.Add(1)
		return next(ctx, cmds)
	}
}
