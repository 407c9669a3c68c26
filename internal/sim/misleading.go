package sim

import "time"

// Misleading returns the rows whose evidence would teach a wrong rate.
func Misleading() []Row {
	const ms, s = time.Millisecond, time.Second
	rush := Pool{Jobs: 960, Workers: 16}
	again := rush
	again.Group = "again"
	return []Row{{
		Name: "a rate measured on a short run is soon outgrown",
		Case: Case{
			API:  API{Dialect: RetryAfterOnly, MinRTT: 1, MaxRTT: 1, Troubles: []Trouble{Strays(10*s, 100, 103)}},
			Load: Pool{Job: get("/"), Jobs: 1000},
		},
		Bar: func(tr Trial) []Check { return []Check{noneFails(tr.Outcome), takes(tr.Outcome, 2*time.Minute)} },
	}, {
		Name: "a pace that was allowed but not used is soon forgotten",
		Case: Case{
			API:  API{Limits: limit(Bucket, 5, s), Dialect: Bare, MinRTT: 50 * ms, MaxRTT: 250 * ms},
			Load: InTurn{rush, Pool{Jobs: 1400, Rest: s}, again},
		},
		Bar: func(tr Trial) []Check { return []Check{noneFails(tr.Outcome), refused(tr.Group(again.Group), 0.04)} },
	}, {
		Name: "a window joined nearly spent does not hide the burst that it allows",
		Case: Case{
			API:   API{Limits: limit(Clock, 100, s), Spent: 80, Dialect: RetryAfterOnly, MinRTT: 100 * ms, MaxRTT: 100 * ms},
			Load:  Pool{Jobs: 9600, Workers: 64},
			Start: 1100 * ms,
		},
		Bar: func(tr Trial) []Check { return []Check{noneFails(tr.Outcome), refused(tr.Outcome, 0.05)} },
	}, {
		Name: "items that are always refused are no limit when they are all that is left",
		Case: Case{
			API:  API{Dialect: Bare, Troubles: []Trouble{AlwaysRefused(oddGroup)}},
			Load: Pool{Job: get("/items/{n}").in(others), Jobs: 2000, Workers: 32, OddOneIn: 100},
		},
		Bar: func(tr Trial) []Check { return []Check{noneFails(tr.Group(others)), takes(tr.Outcome, time.Hour)} },
	}, {
		Name: "a window that was first taken for a cap is still measured",
		Case: Case{
			API:  API{Limits: limit(Rolling, 30, time.Minute), Dialect: Bare, Work: 700 * ms},
			Load: Pool{Jobs: 900, Workers: 8},
		},
		Bar: func(tr Trial) []Check { return []Check{noneFails(tr.Outcome), tr.quotaUsed(30*time.Minute, 0.85)} },
	}, {
		Name: "many workers do not use up their tries in one long window",
		Case: Case{API: API{Limits: limit(First, 20, 5*time.Minute), Dialect: Bare}, Load: Pool{Jobs: 300, Workers: 64}},
		Bar:  func(tr Trial) []Check { return []Check{noneFails(tr.Outcome)} },
	}, {
		Name: "a log's older entries are not taken for another program's",
		Case: Case{
			API: API{
				Limits: limit(Rolling, 88, time.Hour), Dialect: ThreeFields,
				Troubles: []Trouble{Lag(6, Period{From: 17 * time.Minute, To: 83 * time.Minute})},
			},
			Load: Pool{Jobs: 900, Workers: 8},
		},
		Bar: func(tr Trial) []Check { return []Check{noneFails(tr.Outcome), tr.speed(0.75)} },
	}, {
		Name: "a window that an unknown cost made seem to slide is used in full again",
		Case: Case{API: API{Limits: limit(First, 5, 2*s), Troubles: []Trouble{Weight(2)}}, Load: Pool{Jobs: 1000, Workers: 8}},
		Bar:  func(tr Trial) []Check { return []Check{noneFails(tr.Outcome), takes(tr.Outcome, 1200*s)} },
	}, {
		Name: "a false reset that comes with a new quota is tested",
		Case: Case{
			API: API{
				Limits: limit(First, 60, time.Minute), Dialect: ThreeFields,
				Troubles: []Trouble{NewQuota(5*s, 90), FalseReply(5*s, 0, 30*day)},
			},
			Load: Pool{Jobs: 300, Rest: 200 * ms},
		},
		Bar: func(tr Trial) []Check { return []Check{noneFails(tr.Outcome), refused(tr.Outcome, 0.01)} },
	}, {
		Name: "four programs with large queries leave each other room",
		Case: Case{
			API:  API{Limits: tokenBucket(1000, 20*s), Dialect: ShopifyGraphQL, Work: 300 * ms},
			Load: Pool{Job: Query(200, 180), Jobs: 300, Workers: 16}, Programs: 4,
		},
		Bar: func(tr Trial) []Check { return []Check{noneFails(tr.Outcome), refused(tr.Outcome, 0.08)} },
	}, {
		Name: "a bucket is recognised though a refusal overtakes the first replies", Hurries: true,
		Case: Case{API: API{Limits: limit(Bucket, 10, time.Minute), Work: 8 * s, MaxWork: 10 * s}, Load: AtOnce(12, Job{})},
		Bar:  func(tr Trial) []Check { return []Check{noneFails(tr.Outcome), takes(tr.Outcome, 45*s)} },
	}, {
		Name: "eight programs that start together do not use up their tries on a short window",
		Case: Case{API: API{Limits: limit(Clock, 1, s)}, Load: Stream{Burst: 12, Every: time.Minute, For: 10 * time.Minute}, Programs: 8},
		Bar:  func(tr Trial) []Check { return []Check{noneFails(tr.Outcome)} },
	}, {
		Name: "a quota that is cut amid stray refusals is not taken for more of them",
		Case: Case{
			API:  API{Limits: limit(Clock, 100, s), Dialect: RetryAfterOnly, Troubles: []Trouble{Noise(0.1, Period{}), NewQuota(30*s, 2)}},
			Load: Pool{Jobs: 400, Workers: 32, Rest: 4 * s},
		},
		Bar: func(tr Trial) []Check { return []Check{noneFails(tr.Outcome), refused(tr.Outcome, 0.5)} },
	}, {
		Name: "a history that misleads on a short sliding window is given a rest",
		Case: Case{API: API{Limits: limit(Sliding, 1, s)}, Load: Pool{Jobs: 300, Workers: 8}},
		Bar:  func(tr Trial) []Check { return []Check{noneFails(tr.Outcome), refused(tr.Outcome, 0.25)} },
	}, {
		Name: "replies that overtake one another do not shorten a window with no reset",
		Case: Case{
			API:  API{Limits: limit(Clock, 60, time.Minute), Dialect: NoReset, Work: 2 * s, MaxWork: 8 * s, Troubles: []Trouble{NoRetryAfter()}},
			Load: Pool{Jobs: 300, Workers: 32},
		},
		Bar: func(tr Trial) []Check { return []Check{noneFails(tr.Outcome), refused(tr.Outcome, 0.01)} },
	}, {
		Name: "a job that fits a window with no reset is not slowed for a batch of hours before", Hurries: true,
		Case: Case{
			API:  API{Limits: limit(First, 5, time.Minute), Dialect: NoReset},
			Load: InTurn{Pool{Jobs: 40, Workers: 8}, Idle(3 * time.Hour), Pool{Job: Job{Group: "later"}, Jobs: 3, Workers: 4}},
		},
		Bar: func(tr Trial) []Check { return []Check{noneFails(tr.Outcome), takes(tr.Group("later"), 5*s)} },
	}, {
		Name: "three programs find the length of a sliding window with no reset",
		Case: Case{API: API{Limits: limit(Sliding, 60, time.Minute), Dialect: NoReset}, Load: Pool{Jobs: 300, Workers: 8}, Programs: 3},
		Bar:  func(tr Trial) []Check { return []Check{noneFails(tr.Outcome), refused(tr.Outcome, 0.02)} },
	}}
}
