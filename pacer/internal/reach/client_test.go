package reach

import (
	"math/rand/v2"
	"strings"
	"time"

	"github.com/ratepace/ratepace/pacer/internal/gate"
)

const (
	start     = gate.Time(1000 * time.Hour)
	resetAt   = start + gate.Time(time.Hour)
	roundTrip = 50 * time.Millisecond
)

// An api answers a call, by filling in what its reply says.
type api func(c Call, a *Answer)

// counters is an api with a quota for each counter that counterOf names, all of which
// replies give under one name. They reset at resetAt. A call with no counter is not limited.
func counters(quota float64, counterOf func(Call) string) api {
	used := map[string]float64{}
	return func(c Call, a *Answer) {
		counter := counterOf(c)
		if counter == "" {
			return
		}
		a.Refused = used[counter] >= quota
		used[counter] = min(used[counter]+1, quota)
		a.Limits = []gate.Limit{{
			Name: "p", Unit: gate.UnitRequests, Quota: quota, Remaining: quota - used[counter], HasRemaining: true,
			Reset: resetAt.Sub(a.At.Time), HasReset: true,
		}}
	}
}

// pausing is an api that gives no counts, and refuses some calls until resetAt.
func pausing(counterOf func(Call) string) api {
	return func(c Call, a *Answer) {
		if counterOf(c) != "" {
			a.Refused, a.RetryAfter = true, resetAt.Sub(a.At.Time)
		}
	}
}

func allCalls(Call) string { return "all" }

func under(prefix string) func(Call) string {
	return func(c Call) string {
		if strings.HasPrefix(c.Path, prefix) {
			return prefix
		}
		return ""
	}
}

func get(path string) Call { return Call{Method: "GET", Path: path} }

// A client makes one call after another, as the pacer would for a caller who waits up to a minute.
type client struct {
	Map
	api      api
	clock    gate.Clock
	now      gate.Time
	random   *rand.Rand
	refusals int
	answered map[gate.Shape]bool
}

func newClient(a api) *client {
	return &client{Map: NewMap(), api: a, now: start, random: rand.New(rand.NewPCG(0, 0)), answered: map[gate.Shape]bool{}}
}

// A fate is what became of a call.
type fate string

const (
	servedAtOnce fate = "served at once"
	servedLater  fate = "served after a wait"
	refused      fate = "refused"
	unsent       fate = "failed unsent"
)

func (c *client) call(call Call) fate {
	kind, asked := call.Kind(), c.now
	d := &gate.Demand{Strategy: gate.Eager, Shape: call.Shape(), Run: new(gate.Run), RoundTrip: new(gate.Latency)}
	steps := c.AppendSteps(nil, call, &kind)
	for {
		until := c.now
		for i := range steps {
			v := c.Verdict(&steps[i], steps[i].Gate.Check(d, c.now), asked, gate.Never, c.now)
			until = max(until, v.Longest().Until)
		}
		if until.Sub(asked) > time.Minute {
			return unsent
		}
		if until == c.now {
			break
		}
		c.now = until
	}

	sent := c.clock.At(c.now)
	for i := range steps {
		steps[i].Take(d, sent)
	}
	c.Send(steps, c.now)
	c.now = c.now.Add(roundTrip)
	a := Answer{Reply: gate.Reply{Demand: d, Sent: sent, At: c.clock.At(c.now), Random: c.random}, Call: call, Kind: &kind, Steps: steps}
	a.First, c.answered[d.Shape] = !c.answered[d.Shape], true
	c.api(call, &a)
	c.Settle(&a)
	for i := range a.Steps {
		if s := &a.Steps[i]; s.Charge.Held {
			s.Gate.(gate.Finisher).Finish(&s.Charge, nil, c.now)
		}
	}
	switch {
	case a.Refused:
		c.refusals++
		return refused
	case sent.Time > asked:
		return servedLater
	}
	return servedAtOnce
}

// repeat makes a call so many times, and returns how many were served.
func (c *client) repeat(n int, call Call) (served int) {
	for range n {
		if f := c.call(call); f == servedAtOnce || f == servedLater {
			served++
		}
	}
	return served
}

// covers lists what the limits say that they cover.
func (c *client) covers() (all []string) {
	for _, l := range c.All() {
		if s := l.Covers(); s != "" {
			all = append(all, s)
		}
	}
	return all
}
