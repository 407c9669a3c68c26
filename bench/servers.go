package main

import (
	"context"
	"log"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/ratepace/ratepace"
	"github.com/ratepace/ratepace/bench/internal/limiters"
)

// A target is another project's server, with the bar for a paced batch.
type target struct {
	name, algorithm string
	start           limiters.Server
	maxRefusalRate  float64
}

var goTargets = []target{
	{"go-chi/httprate", "sliding counter", limiters.Middleware(limiters.Httprate).Serve, 0.005},
	{"throttled", "GCRA", limiters.Middleware(limiters.Throttled).Serve, 0},
	{"ulule/limiter", "fixed window", limiters.Middleware(limiters.Ulule).Serve, 0},
	{"sethvargo/go-limiter", "fixed window", limiters.Middleware(limiters.Sethvargo).Serve, 0},
}

var otherTargets = []target{
	{"express-rate-limit, legacy headers", "fixed window", limiters.Node("express", "legacy"), 0},
	{"express-rate-limit, draft-6", "fixed window", limiters.Node("express", "draft-6"), 0},
	{"express-rate-limit, draft-7", "fixed window", limiters.Node("express", "draft-7"), 0},
	{"express-rate-limit, draft-8", "fixed window", limiters.Node("express", "draft-8"), 0},
	{"@fastify/rate-limit", "fixed window", limiters.Node("fastify", "default"), 0},
	{"@fastify/rate-limit, draft headers", "fixed window", limiters.Node("fastify", "draft"), 0},
	{"nginx `limit_req burst=20 nodelay`", "leaky bucket, no headers", limiters.Nginx("burst=20 nodelay"), 0.03},
	{"nginx `limit_req`, no burst", "leaky bucket, no headers", limiters.Nginx(""), 0.03},
}

func measureServers(t *testing.T, r *report, opts options) {
	const jobs = 600
	limit := limiters.Limit{Quota: 100, Window: opts.window}
	limiters.InstallNode(t)
	targets := slices.Concat(goTargets, otherTargets)

	// Each client has a server to itself. All are up before any batch begins, so
	// that no batch competes with a starting process.
	urls := make([][2]string, len(targets))
	for i, target := range targets {
		urls[i] = [2]string{target.start(t, limit), target.start(t, limit)}
	}
	ours, theirs := make([]outcome, len(targets)), make([]outcome, len(targets))
	// Opening bursts that coincided would stretch each other's round trips a hundredfold.
	const stagger = 250 * time.Millisecond
	var g group
	for i := range targets {
		g.Go(func() { ours[i] = postRefunds(t.Context(), urls[i][0], jobs, limit, pacedOver) })
		time.Sleep(stagger)
		g.Go(func() { theirs[i] = postRefunds(t.Context(), urls[i][1], jobs, limit, retryingOver) })
		time.Sleep(stagger)
	}
	g.Wait()

	var rows [][]string
	for i, target := range targets {
		met := ours[i].meets(target.maxRefusalRate)
		if !met {
			log.Printf("%s: %s", target.name, ours[i].trace())
		}
		rows = append(rows, []string{
			target.name, target.algorithm, ours[i].String(), refusalBar(target.maxRefusalRate), r.verdict(target.name, met), theirs[i].String(),
		})
	}
	r.paragraph("%d POSTs from %d workers, against %d per %.0f s.", jobs, workers, limit.Quota, limit.Window.Seconds())
	r.table([]string{"Server", "Algorithm", paced.name, "Bar", "Result", retrying.name}, rows)
}

func pacedOver(base http.RoundTripper) http.RoundTripper { return &ratepace.Transport{Base: base} }

// postRefunds runs a batch in real time. It gives up on the jobs left when the
// quota would have covered the batch twice over, or after a minute if later.
func postRefunds(ctx context.Context, url string, jobs int, l limiters.Limit, client func(http.RoundTripper) http.RoundTripper) outcome {
	// A deadline would be a hint to the Transport, which shortens spacing to fit.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer time.AfterFunc(max(time.Duration(2*jobs/l.Quota)*l.Window, time.Minute), cancel).Stop()

	base := newConnections()
	defer base.CloseIdleConnections()
	return runBatch(ctx, jobs, base, func(tap http.RoundTripper) job { return refunds(client(tap), url) })
}
