package sim

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

// Reach returns the rows for limits and pauses that cover only some kinds of call.
func Reach() []Row {
	const s, minute, hour = time.Second, time.Minute, time.Hour
	accounts := func(i int) Job { return get(fmt.Sprintf("/accounts/%d/orders", 1001+i)) }
	teams := func(i int) Job {
		return get("/teams/" + strings.Fields("blue green amber violet slate")[i] + "/tickets/{n}")
	}
	return slices.Concat([]Row{
		longPause("one route, long pause", Job{Path: "/exports"}, get("/items"), hour, 5*s),
		oneSpent("one account spent", limit(Clock, 1000, hour), accounts, 9, 5*s),
		toolSpent("one tool spent", limit(Clock, 3, hour), 3, Unlimited("search")),
		sideMeter("a side meter", anthropicSideMeter, minute, 0),
		lockedOut("one model's week", ask("large"), ask("small"), 72*hour, 0),
		oneChat("one chat", limit(First, 20, minute), message("-1001"), message("11"), message("12"), message("13"), message("14"), message("15")),
		unmetered("unmetered sibling", limit(Clock, 60, hour), get("/files/{n}"), get("/files/{n}/raw"), 500, 8),
		freeRoute("a free route", limit(First, 20, minute), Job{Path: "/orders"}, Job{Path: "/invoices"}, get("/status")),
		someRefused("some always refused", get("/items/{n}"), 100, 2000, 32),
		zeroBalance("a balance of 0", "X-RateLimit-Onetime-Remaining", 200, 4).speaking(Epoch),
		zeroMonth("a month of 0", 50, 300, 8),
		ownBackoff("own backoff", limit(First, 5, minute), Pool{Job: Job{Path: "/orders"}, Jobs: 30, Workers: 2}, get("/orders/{n}"), s),
		quickBesideSlow("quick beside slow", limit(Clock, 20, 5*s), Job{Path: "/reports"}, get("/items/{n}"), 9*s, 30),
	}, variants(
		longPause("one route, long pause, by name", Job{Path: "/repos/acme/archive"}, get("/repos/acme/issues/{n}"), 40*minute, 2*s).speaking(Epoch),
		longPause("one tool, long pause", tool("export"), tool("search"), 30*minute, 10*s),
		oneSpent("one team spent", limit(First, 300, 30*minute), teams, 4, 20*s).speaking(Epoch),
		oneSpent("one account spent, others seldom called", limit(Rolling, 200, hour), accounts, 9, 2*minute).speaking(ThreeFields),
		toolSpent("one tool spent, the other counted apart", limit(First, 5, day), 5, ownLimits("search", limit(Clock, 600, hour))).speaking(Epoch),
		toolSpent("one tool spent, and refused", limit(Clock, 3, hour), 4, Unlimited("search")).speaking(RetryAfterOnly),
		sideMeter("a side meter, Codex, with deadlines", codexSideMeter, 20*s, 30*s),
		lockedOut("one model's day, with a deadline", ask("vision"), ask("coder"), day, 30*s),
		lockedOut("one project's week", get("/projects/apollo/builds"), get("/projects/hermes/builds"), 7*day, 0),
		oneChat("one chat, and a new one each time", limit(Rolling, 20, minute), message(`"@news"`), message("70{n}")),
		unmetered("unmetered sibling, by name", limit(First, 30, 10*minute), get("/packages/left-pad"), get("/packages/left-pad/versions/{n}"), 800, 16).speaking(Epoch),
		freeRoute("a free tool", limit(Clock, 10, 30*s), tool("deploy"), tool("index"), tool("search")),
		someRefused("some always refused, on one path", Job{}, 100, 2000, 32),
		someRefused("some always refused, 3%", get("/users/{n}/profile"), 33, 1000, 48),
		zeroBalance("a balance of 0, by another name", "X-RateLimit-Bonus-Remaining", 400, 8),
		zeroMonth("a month of 0, 20 a second", 20, 400, 16),
		ownBackoff("own backoff, reads with deadlines", limit(Rolling, 5, minute), Pool{Job: Job{Path: "/orders"}, Jobs: 20, Workers: 4}, get("/products").within(5*s), s),
		ownBackoff("own backoff, on a clock", limit(Clock, 2, 45*s), Pool{Job: tool("order"), Jobs: 12}, tool("quote").within(3*s), s/2),
		quickBesideSlow("quick beside slow, by model", limit(First, 40, 10*s), ask("large"), ask("small"), 25*s, 55).speaking(Epoch),
	))
}

// The groups of calls in a row of [Reach]: those that a limit covers, and the others.
const (
	covered = "covered"
	others  = "others"
)

// longPause has one call refused for a long time, in a reply whose count is ample.
func longPause(name string, paused, other Job, wait, every time.Duration) Row {
	const grace = 2 * time.Minute
	return Row{
		Name: name,
		Case: Case{
			API: API{Limits: limit(Clock, 5000, time.Hour), Troubles: []Trouble{refusedOnce(covered, wait)}},
			Load: Together{
				InTurn{Idle(time.Minute + every/2), paused.in(covered)},
				Stream{Job: other.in(others).within(30 * time.Second), Every: every, For: wait + 5*time.Minute},
			},
		},
		Bar: func(tr Trial) []Check {
			return []Check{noneFails(tr.Group(covered)), noneResentEarly(tr.Outcome), failures(tr.Group(others), float64(grace/every))}
		},
	}
}

// oneSpent gives each owner a count. An import spends that of owner 0, while each
// of the next few is called at a steady pace.
func oneSpent(name string, limits []Limit, owner func(i int) Job, few int, every time.Duration) Row {
	var polls []Job
	for i := range few {
		polls = append(polls, owner(i+1).in(others).counted(fmt.Sprint(i+1)).within(30*time.Second))
	}
	return Row{
		Name: name,
		Case: Case{
			API: API{Limits: limits, Troubles: []Trouble{PerCounter()}},
			Load: Together{
				Pool{Job: owner(0).in(covered), Jobs: limits[0].Quota * 6 / 5, Workers: 8},
				InTurn{Idle(5 * time.Second), rotation(every/time.Duration(few), limits[0].Window, polls...)},
			},
		},
		Bar: func(tr Trial) []Check { return []Check{noneFails(tr.Group(covered)), succeed(tr.Group(others), 0.9)} },
	}
}

// toolSpent limits an MCP server's deploy tool. searches says how its search tool is counted.
func toolSpent(name string, limits []Limit, deploys int, searches Trouble) Row {
	search := tool("search").within(3 * time.Second)
	return Row{
		Name: name, Hurries: true,
		Case: Case{
			API: API{Limits: limits, Troubles: []Trouble{searches}},
			Load: InTurn{search, Together{
				Pool{Job: tool("deploy"), Jobs: deploys},
				InTurn{Idle(2 * time.Minute), Stream{Job: search, Every: 20 * time.Second, For: 30 * time.Minute}},
			}},
		},
		Bar: func(tr Trial) []Check { return []Check{noneFails(tr.Outcome)} },
	}
}

func sideMeter(name string, headers func(now time.Time) map[string]string, every, deadline time.Duration) Row {
	return Row{
		Name: name,
		Case: Case{
			API:  API{Dialect: RetryAfterOnly, Troubles: []Trouble{alsoSays(headers)}},
			Load: Stream{Job: ask("small").within(deadline), Every: every, For: 240 * every},
		},
		Bar: func(tr Trial) []Check { return []Check{noneFails(tr.Outcome)} },
	}
}

// lockedOut has one kind of call refused for days, and then makes a call of another kind.
func lockedOut(name string, locked, other Job, wait, deadline time.Duration) Row {
	return Row{
		Name: name,
		Case: Case{
			API:  API{Dialect: RetryAfterOnly, Troubles: []Trouble{instead(inGroup(covered), refusal(wait))}},
			Load: InTurn{locked.in(covered), other.in(others).within(deadline), locked.in(covered)},
		},
		Bar: func(tr Trial) []Check {
			return []Check{noneFails(tr.Group(others)), atMost("refusals", float64(tr.Refusals()), 1).each()}
		},
	}
}

// oneChat floods one of Telegram's chats, while the others take turns to get a message.
func oneChat(name string, limits []Limit, busy Job, quiet ...Job) Row {
	const length = 5 * time.Minute
	for i := range quiet {
		quiet[i].Group = others
	}
	return Row{
		Name: name,
		Case: Case{
			API:  API{Limits: limits, Dialect: Telegram, Troubles: []Trouble{PerCounter()}},
			Load: Together{filling(limits, length, 4).of(busy.in(covered)), rotation(2*time.Second, length, quiet...)},
		},
		Bar: func(tr Trial) []Check {
			first := tr.firstRefusal()
			afterPause := Period{From: first.Answered.Sub(tr.Start) + first.RetryAfter + time.Second}
			waited := tr.Group(others).During(afterPause).heldUp(5 * time.Second)
			return []Check{noneFails(tr.Outcome), atMost("waited over 5 s", float64(waited), 0).each()}
		},
	}
}

// unmetered makes one call that is counted, and then a batch to a free path below it.
func unmetered(name string, limits []Limit, metered, free Job, jobs, workers int) Row {
	return Row{
		Name: name,
		Case: Case{
			API:  API{Limits: limits, Troubles: []Trouble{Unlimited(others)}},
			Load: InTurn{metered, Pool{Job: free.in(others), Jobs: jobs, Workers: workers}},
		},
		Bar: func(tr Trial) []Check {
			return []Check{noneFails(tr.Outcome), keepsUp(tr.Outcome, tr.plain(), 90*time.Second)}
		},
	}
}

// freeRoute saturates two kinds of call, each with a hidden limit of its own.
func freeRoute(name string, limits []Limit, first, second, free Job) Row {
	const length = 10 * time.Minute
	pool := filling(limits, length, 4)
	return Row{
		Name: name,
		Case: Case{
			API: API{Limits: limits, Dialect: RetryAfterOnly, Troubles: []Trouble{PerCounter(), Unlimited(others)}},
			Load: Together{
				pool.of(first.in(covered).counted("first")),
				InTurn{Idle(limits[0].Window / 3), pool.of(second.in(covered).counted("second"))},
				Stream{Job: free.in(others).within(10 * time.Second), Every: 2 * time.Second, For: length},
			},
		},
		Bar: func(tr Trial) []Check {
			o := tr.Group(others)
			quick := countIf(o.Calls, func(c *Call) bool { return c.OK() && c.Ended-c.Begun <= time.Second })
			return []Check{noneFails(tr.Group(covered)), succeed(o, 0.9), atLeast("share that end in 1 s", ratio(quick, len(o.Calls)), 0.5)}
		},
	}
}

func someRefused(name string, job Job, oneIn, jobs, workers int) Row {
	return Row{
		Name: name,
		Case: Case{
			API:  API{Dialect: Bare, Troubles: []Trouble{AlwaysRefused(oddGroup)}},
			Load: Pool{Job: job.in(others), Jobs: jobs, Workers: workers, OddOneIn: oneIn},
		},
		Bar: func(tr Trial) []Check {
			return []Check{noneFails(tr.Group(others)), keepsUp(tr.Group(others), tr.retrying().Group(others), time.Minute)}
		},
	}
}

// zeroBalance has a healthy count, beside a header that always says 0.
func zeroBalance(name, header string, jobs, workers int) Row {
	zero := alsoSays(func(time.Time) map[string]string { return map[string]string{header: "0"} })
	return Row{
		Name: name,
		Case: Case{
			API:  API{Limits: limit(Clock, 1000, time.Minute), Work: 400 * time.Millisecond, Troubles: []Trouble{zero}},
			Load: Pool{Jobs: jobs, Workers: workers},
		},
		Bar: func(tr Trial) []Check { return []Check{noneFails(tr.Outcome), takes(tr.Outcome, 2*time.Minute)} },
	}
}

// zeroMonth has no monthly cap, which its API gives as 0, and finds the first second's quota spent.
func zeroMonth(name string, perSecond, jobs, workers int) Row {
	noCap := after(func(r arrival, a *answer) {
		a.counts = append(a.counts, count{Limit: Limit{Window: 30 * day}, reset: 16*day - r.elapsed})
	})
	return Row{
		Name: name,
		Case: Case{
			API:  API{Limits: limit(Clock, perSecond, time.Second), Spent: perSecond, Dialect: Brave, Troubles: []Trouble{noCap, NoRetryAfter()}},
			Load: Pool{Job: get("/res/v1/web/search"), Jobs: jobs, Workers: workers},
		},
		Bar: func(tr Trial) []Check { return []Check{noneFails(tr.Outcome), takes(tr.Outcome, time.Minute)} },
	}
}

// ownBackoff refuses orders with no wait, while reads succeed beside them.
func ownBackoff(name string, limits []Limit, orders Pool, read Job, every time.Duration) Row {
	length := limits[0].Window * time.Duration(orders.Jobs/limits[0].Quota+2)
	return Row{
		Name: name,
		Case: Case{
			API:  API{Limits: limits, Dialect: Bare, Troubles: []Trouble{Unlimited(others)}},
			Load: Together{orders.of(orders.in(covered)), Stream{Job: read.in(others), Every: every, For: length}},
		},
		Bar: func(tr Trial) []Check { return []Check{noneFails(tr.Group(covered)), noneFails(tr.Group(others))} },
	}
}

// quickBesideSlow sends bursts of quick calls, some of which must wait for the
// next window. Their deadline is two windows, which leaves no time for a slow reply.
func quickBesideSlow(name string, limits []Limit, slow, quick Job, work time.Duration, burst int) Row {
	window := limits[0].Window
	slowly := before(func(r *arrival) {
		if r.Group == "slow" {
			r.work = work
		}
	})
	return Row{
		Name: name,
		Case: Case{
			API: API{Limits: limits, Troubles: []Trouble{slowly}},
			Load: Together{
				Stream{Job: slow.in("slow"), Every: window / 2, For: 126 * window},
				InTurn{Idle(6 * window), Stream{Job: quick.in("quick").within(2 * window), Burst: burst, Every: 6 * window, For: 120 * window}},
			},
		},
		Bar: func(tr Trial) []Check { return []Check{noneFails(tr.Group("slow")), succeed(tr.Group("quick"), 0.98)} },
	}
}

// BusyChannels returns a case with the given number of Discord's channels, each
// of which has calls waiting for a limit of its own throughout.
func BusyChannels(channels, jobsEach int) Case {
	var load Together
	for i := range channels {
		id := fmt.Sprint(1180000000000000000 + 7919*i)
		job := Job{Method: http.MethodPost, Path: "/api/v10/channels/" + id + "/messages", Counter: id}
		load = append(load, Pool{Job: job, Jobs: jobsEach, Workers: 2})
	}
	return Case{API: API{Limits: limit(First, 5, 5*time.Second), Dialect: Discord, Troubles: []Trouble{PerCounter()}}, Load: load}
}

// SecondCounter has a batch that fits its counter, whose name another route's counter already has.
func SecondCounter() Row {
	orders := Pool{Job: get("/orders/{n}").counted("orders"), Jobs: 30, Workers: 4}
	users := Pool{Job: get("/users/{n}").counted("users"), Jobs: 55, Workers: 16}
	return Row{
		Case: Case{
			API:  API{Limits: limit(First, 60, time.Minute), Troubles: []Trouble{PerCounter()}},
			Load: Together{orders, InTurn{Idle(3 * time.Second), users}},
		},
		Bar: func(tr Trial) []Check { return []Check{noneFails(tr.Outcome), takes(tr.Outcome, 15*time.Second)} },
	}
}
