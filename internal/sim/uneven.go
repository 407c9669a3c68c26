package sim

import "time"

// Uneven returns the rows in which calls differ in cost or in time, in a way that no header states.
func Uneven() []Row {
	const s, hour = time.Second, time.Hour
	dear := before(func(r *arrival) {
		if r.Group == covered {
			r.weight = 100
		}
	})
	asked := before(func(r *arrival) { r.Tokens = 4100 })
	grows := before(func(r *arrival) {
		if r.number > 20 {
			r.weight = 7
		}
	})
	return []Row{{
		Name: "one route counts as a hundred calls", Hurries: true,
		Case: Case{
			API:  API{Limits: limit(Clock, 1000, hour), Troubles: []Trouble{dear}},
			Load: InTurn{Pool{Job: get("/search").in(covered), Jobs: 8}, Pool{Job: get("/items/{n}"), Jobs: 150}},
		},
		Bar: func(tr Trial) []Check { return []Check{noneFails(tr.Outcome), keepsUp(tr.Outcome, tr.plain(), 5*s)} },
	}, {
		Name: "replies slow down under calls that are near their deadlines", Hurries: true, Spreads: true,
		Case: Case{
			API:  API{Limits: limit(Bucket, 10, 5*s), Troubles: []Trouble{Slow(3*s, Period{From: 5 * s})}},
			Load: Pool{Job: Job{Deadline: 10 * s}, Jobs: 100, Workers: 16},
		},
		Bar: func(tr Trial) []Check { return []Check{noRefusal(tr.Outcome), abandoned(tr.Outcome, 0.06)} },
	}, {
		Name: "calls that use little of their max_tokens are soon charged for what they use", Hurries: true,
		Case: Case{
			API:  API{Limits: tokenBucket(30_000, time.Minute), Dialect: OpenAI, Work: 2 * s, MaxWork: 6 * s, Troubles: []Trouble{Usage(false)}},
			Load: Pool{Job: Chat(4096, 300, false), Jobs: 100, Workers: 32},
		},
		Bar: func(tr Trial) []Check { return []Check{noneFails(tr.Outcome), takes(tr.Outcome, 33*s)} },
	}, {
		Name: "usage is ignored where the API charges for max_tokens",
		Case: Case{
			API:  API{Limits: tokenBucket(30_000, time.Minute), Dialect: OpenAI, Work: 2 * s, MaxWork: 6 * s, Troubles: []Trouble{asked, Usage(false)}},
			Load: Pool{Job: Chat(4096, 200, false), Jobs: 200, Workers: 32},
		},
		Bar: func(tr Trial) []Check { return []Check{noneFails(tr.Outcome), refused(tr.Outcome, 0.02)} },
	}, {
		Name: "a route comes to cost more, as its pages grow",
		Case: Case{
			API:  API{Limits: limit(First, 100, 10*s), Dialect: ThreeFields, Troubles: []Trouble{grows}},
			Load: Pool{Job: get("/items"), Jobs: 520, Workers: 8},
		},
		Bar: func(tr Trial) []Check { return []Check{noneFails(tr.Outcome), takes(tr.Outcome, 420*s)} },
	}}
}
