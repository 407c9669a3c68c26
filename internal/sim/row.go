package sim

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// A Row is a Case with the bar that a paced client must meet.
type Row struct {
	Name string
	Case
	Bar func(Trial) []Check

	Variant  bool // it repeats another row with other numbers
	Hurries  bool // the bar is on the time of a job that fits, which a client that always spreads cannot meet
	Spreads  bool // the bar is on spacing, which a client that never spreads cannot meet
	EvenOnly bool // only a client that always spreads can meet the bar
	Costly   bool // it takes so much CPU that one run must do
}

// A Trial is one run of a Row, with the means to compare it with others.
type Trial struct {
	Outcome
	Case Case

	t      *testing.T
	client Client
	seed   uint64
}

// plain runs the same case with no pacing.
func (tr Trial) plain() Outcome { return tr.Case.Run(tr.t, Plain, tr.seed) }

// retrying runs the same case with go-retryablehttp.
func (tr Trial) retrying() Outcome { return tr.Case.Run(tr.t, Retrying, tr.seed) }

// with runs a changed case with the same client.
func (tr Trial) with(change func(*Case)) Outcome {
	change(&tr.Case)
	return tr.Case.Run(tr.t, tr.client, tr.seed)
}

// A Check is one figure and its bound.
type Check struct {
	What       string
	Got, Bound float64
	Floor      bool // Got must be at least Bound, not at most
	Each       bool // it must hold in each run, not only on average
}

// Failed is the What of a check that no call fails.
const Failed = "failed"

func atMost(what string, got, bound float64) Check { return Check{What: what, Got: got, Bound: bound} }

func atLeast(what string, got, bound float64) Check {
	return Check{What: what, Got: got, Bound: bound, Floor: true}
}

func (c Check) each() Check {
	c.Each = true
	return c
}

// margin is how far inside its bound the figure is.
func (c Check) margin() float64 {
	if c.Floor {
		return c.Got - c.Bound
	}
	return c.Bound - c.Got
}

// Met reports whether the figure is within its bound.
func (c Check) Met() bool { return c.margin() >= -1e-9 }

func (c Check) String() string {
	sign := "≤"
	if c.Floor {
		sign = "≥"
	}
	return fmt.Sprintf("%s %s (%s %s)", c.What, brief(c.Got), sign, brief(c.Bound))
}

// brief writes x with three significant digits, or as a whole number.
func brief(x float64) string {
	if x >= 100 {
		return strconv.FormatFloat(x, 'f', 0, 64)
	}
	return strconv.FormatFloat(x, 'g', 3, 64)
}

// Figures are what any client can be compared by, summed over runs.
type Figures struct {
	Calls, Failures, Refusals int
	Elapsed                   time.Duration
}

// A Score is how a client did on a Row.
type Score struct {
	Figures
	Checks []Check
	Runs   []Outcome // by seed
}

// Met reports whether every check is met.
func (s Score) Met() bool {
	return !slices.ContainsFunc(s.Checks, func(c Check) bool { return !c.Met() })
}

func (s Score) String() string {
	var checks []string
	for _, c := range s.Checks {
		if c.Met() {
			checks = append(checks, c.String())
		} else {
			checks = append(checks, "MISSED "+c.String())
		}
	}
	return fmt.Sprintf("%s; in %d runs: %d calls, %d failed, %d refusals, %v",
		strings.Join(checks, ", "), len(s.Runs), s.Calls, s.Failures, s.Refusals, s.Elapsed.Round(time.Second))
}

// Score runs the row once for each seed below seeds, and holds it to its bar.
// In every row, no POST may be applied twice.
func (r Row) Score(t *testing.T, client Client, seeds int) (s Score) {
	if r.Costly {
		seeds = 1
	}
	for seed := range uint64(seeds) {
		o := r.Run(t, client, seed)
		s.Runs = append(s.Runs, o)
		s.Figures = Figures{s.Calls + len(o.Calls), s.Failures + o.Failures(), s.Refusals + o.Refusals(), s.Elapsed + o.Elapsed()}

		checks := r.Bar(Trial{o, r.Case, t, client, seed})
		if seed == 0 {
			s.Checks = checks
			continue
		}
		for i, c := range checks {
			switch sum := &s.Checks[i]; {
			case !c.Each:
				sum.Got += (c.Got - sum.Got) / float64(seed+1)
				sum.Bound += (c.Bound - sum.Bound) / float64(seed+1)
			case c.margin() < sum.margin():
				*sum = c
			}
		}
	}
	twice := 0
	for _, o := range s.Runs {
		twice += countIf(o.Calls, func(c *Call) bool { return c.Applied > 1 && c.Method == http.MethodPost })
	}
	if twice > 0 {
		s.Checks = append(s.Checks, atMost("applied twice", float64(twice), 0))
	}
	return s
}

// The checks that several rows share.

func noneFails(o Outcome) Check { return atMost(Failed, float64(o.Failures()), 0).each() }

func failures(o Outcome, most float64) Check { return atMost("failures", float64(o.Failures()), most) }

// noneResentEarly checks that no call was resent before its Retry-After.
func noneResentEarly(o Outcome) Check {
	early, due := 0, map[*Call]time.Time{}
	for _, e := range o.Events {
		if e.Sent.Before(due[e.call]) {
			early++
		}
		due[e.call] = e.Answered.Add(e.RetryAfter)
	}
	return atMost("resent early", float64(early), 0).each()
}

// keepsUp checks the time against 1.25 times a peer's, plus some grace.
func keepsUp(o, peer Outcome, grace time.Duration) Check {
	return takes(o, scaled(peer.Elapsed(), 1.25)+grace)
}

func noRefusal(o Outcome) Check { return atMost("refusals", float64(o.Refusals()), 0).each() }

func refused(o Outcome, share float64) Check {
	return atMost("refusals per job", ratio(o.Refusals(), len(o.Calls)), share)
}

func succeed(o Outcome, share float64) Check {
	return atLeast("share that succeed", ratio(o.Successes(), len(o.Calls)), share)
}

func abandoned(o Outcome, share float64) Check {
	return atMost("share of the applied that timed out", ratio(o.Abandoned(), o.Applied()), share)
}

func takes(o Outcome, bound time.Duration) Check {
	return atMost("seconds", o.Elapsed().Seconds(), bound.Seconds())
}

func silence(o Outcome, bound time.Duration) Check {
	return atMost("longest silence, s", slices.Max(o.gaps()).Seconds(), bound.Seconds()).each()
}

func (tr Trial) ofPlain(share float64) Check {
	return atLeast("share of a plain client's successes", ratio(tr.Successes(), tr.plain().Successes()), share)
}

// quotaUsed checks how much of the first limit was used in the run's first windows.
func (tr Trial) quotaUsed(length time.Duration, share float64) Check {
	l := tr.Case.Limits[0]
	// The run starts a second into its first window.
	used := tr.During(Period{To: length - time.Second}).Applied()
	return atLeast("share of the quota used", ratio(used, l.Quota*int(length/l.Window)), share)
}

// speed checks the oracle's time for the same calls, divided by the run's.
func (tr Trial) speed(floor float64) Check {
	costs := make([]cost, len(tr.Calls))
	for i, c := range tr.Calls {
		costs[i] = cost{1, c.Tokens, c.Reserves}
	}
	return atLeast("speed", tr.Case.oracle(costs, tr.Start).Seconds()/tr.Elapsed().Seconds(), floor)
}

func scaled(d time.Duration, by float64) time.Duration { return time.Duration(float64(d) * by) }

func limit(kind Kind, quota int, window time.Duration) []Limit {
	return []Limit{{Kind: kind, Quota: quota, Window: window}}
}

func tokenBucket(quota int, window time.Duration) []Limit {
	return []Limit{{Kind: Bucket, Quota: quota, Window: window, Tokens: true}}
}

// variants marks rows as repeats of others.
func variants(rows ...Row) []Row {
	for i := range rows {
		rows[i].Variant = true
	}
	return rows
}

// speaking returns the row with another dialect.
func (r Row) speaking(d Dialect) Row {
	r.Dialect = d
	return r
}

// startingAt returns the row with another start, after midnight UTC.
func (r Row) startingAt(start time.Duration) Row {
	r.Start = start
	return r
}
