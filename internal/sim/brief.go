package sim

import (
	"fmt"
	"time"
)

// Brief returns the rows whose windows are so short that
// the second or two by which a reset is rounded is a large part of them.
func Brief() []Row {
	const ms, s, minute = time.Millisecond, time.Second, time.Minute
	pool, overload := Pool{Workers: 4, For: 2 * minute}, Stream{Job: Job{Deadline: 5 * s}, Every: 200 * ms, For: 2 * minute}
	one, hurried := Pool{For: 2 * minute}, Job{Deadline: s}
	return []Row{
		fills("a pool", API{Limits: limit(First, 2, s), Dialect: Epoch}, pool, 0.8),
		fills("a pool", API{Limits: limit(First, 10, s), Dialect: Epoch}, pool, 0.8),
		fills("a pool", API{Limits: limit(First, 9, 5*s), Dialect: GitHub}, pool, 0.9),
		fills("a pool", API{Limits: limit(Rolling, 2, s), Dialect: ThreeFields}, pool, 0.75),
		fills("a pool", API{Limits: limit(Rolling, 3, s)}, pool, 0.85),
		fills("a pool", API{Limits: limit(Rolling, 4, 2*s), Dialect: Epoch}, pool, 0.85),
		fills("a pool", API{Limits: limit(First, 3, 5*s), Dialect: Epoch}, pool, 0.88),
		fills("replies of 0.7 s", API{Limits: limit(First, 3, s), Work: 700 * ms}, pool, 0.8),
		fills("a pool", API{Limits: limit(Bucket, 2, s), Dialect: Anthropic}, pool, 0.8),
		fills("one worker", API{Limits: limit(First, 3, s), Dialect: CountOnly}, one, 0.8),
		fills("too many calls", API{Limits: limit(Clock, 3, s), Dialect: Epoch}, overload, 0.8),
		fills("too many calls", API{Limits: limit(First, 2, s), Dialect: ThreeFields}, overload, 0.8),
		fills("rounded down", API{Limits: limit(Clock, 4, 2*s), Dialect: ThreeFields, RoundDown: true}, pool, 0.9),
		fills("rounded down", API{Limits: limit(First, 4, 2*s), Dialect: Epoch, RoundDown: true}, pool, 0.85),
		fills("a pool", API{Limits: limit(Clock, 3, 1500*ms), Dialect: ThreeFields}, pool, 0.6),
		fills("two routes", API{Limits: limit(First, 8, 4*s), Dialect: GitHub}, Together{one.of(get("/a")), one.of(get("/b"))}, 0.85),
		{
			Name: "a length that was timed too short is given up",
			Case: Case{
				API:  API{Limits: limit(First, 2, 2*s), Dialect: ThreeFields, Troubles: []Trouble{PerRoute()}},
				Load: Together{one.of(get("/a")), one.of(get("/b"))},
			},
			Bar: func(tr Trial) []Check { return []Check{noneFails(tr.Outcome), refused(tr.Outcome, 0.02)} },
		},
		{
			Name: "a window whose headers are a bucket's",
			Case: Case{API: API{Limits: limit(Clock, 10, s), Dialect: Anthropic, RoundDown: true}, Load: one},
			Bar:  func(tr Trial) []Check { return []Check{noneFails(tr.Outcome), refused(tr.Outcome, 0.01)} },
		},
		{
			Name: "a burst that fits is not held to time its window",
			Case: Case{API: API{Limits: limit(Bucket, 8, 4*s), Dialect: Epoch}, Load: Pool{Jobs: 8, Workers: 2}},
			Bar:  func(tr Trial) []Check { return []Check{noRefusal(tr.Outcome), takes(tr.Outcome, 2500*ms)} }, // Even spreads it
		},
		{
			Name: "a missed deadline does not fail later calls that fit",
			Case: Case{
				API:  API{Limits: limit(First, 10, 5*s), Dialect: ThreeFields},
				Load: InTurn{AtOnce(11, hurried), Idle(10 * s), Stream{Job: hurried, Burst: 10, Every: 10 * s, For: 5 * minute}},
			},
			Bar: func(tr Trial) []Check { return []Check{failures(tr.Outcome, 1)} },
		},
	}
}

// fills is a row in which a load of two minutes must use a share of the quota, with no refusal.
func fills(load string, api API, calls Load, share float64) Row {
	l := api.Limits[0]
	return Row{
		Name: fmt.Sprintf("%d in %v, %v, %v, %s", l.Quota, l.Window, l.Kind, api.Dialect, load),
		Case: Case{API: api, Load: calls},
		Bar:  func(tr Trial) []Check { return []Check{noRefusal(tr.Outcome), tr.quotaUsed(2*time.Minute, share)} },
	}
}
