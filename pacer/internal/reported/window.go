package reported

import (
	"cmp"
	"time"

	"github.com/ratepace/ratepace/pacer/internal/gate"
)

// A window is what replies have said of a limit's size, and of when and how its quota returns.
type window struct {
	stated gate.Limit  // by the latest reply
	asked  gate.Time   // when its request was sent
	heard  gate.Moment // and when it came
	quota  float64     // as stated, else the most seen

	spentBefore     float64 // the count's running total when the current window began
	spentLastWindow float64

	reset      reset
	stopwatch  stopwatch
	classifier classifier
	model      refill
	outlook    outlook // the model's, as of the latest reply
}

func precision(l *gate.Limit) time.Duration { return cmp.Or(l.Precision, time.Second) }

// missing is how much of the quota a count lacks.
func missing(l *gate.Limit) float64 { return l.Quota - l.Remaining }

func (w *window) setModel(m refill) { w.model, w.outlook = m, m.outlook(w) }

// Period is the length of the limit's window, as well as it is known.
func (w *window) Period() time.Duration {
	if w.periodIsExact() {
		return cmp.Or(w.stated.Window, w.stopwatch.length)
	}
	return w.outlook.period
}

// periodIsExact reports whether the length of the window has been stated or timed.
func (w *window) periodIsExact() bool { return w.stated.Window > 0 || w.stopwatch.proved }

// Resume is when a spent count is next worth a probe.
func (w *window) Resume() gate.Time { return w.reset.resume }

// timeFor is how long the policy takes to grant amount.
func (w *window) timeFor(amount float64) time.Duration {
	return gate.Seconds(w.Period().Seconds() * amount / max(w.quota, amount))
}

// oversized reports whether c could never fit.
func (w *window) oversized(c *gate.Charge) bool { return w.stated.Quota > 0 && c.Amount > w.quota }

// contradicts reports whether l goes against all that w has seen of its limit.
func (w *window) contradicts(l *gate.Limit) bool {
	// The margins are wide, since a true reply that is doubted costs a probe.
	overfull := w.stated.Quota > 0 && l.Quota <= w.quota && l.Remaining > 2*w.quota
	if w.stated.Quota == 0 && l.Quota == 0 {
		overfull = l.Remaining > 10*max(w.quota, presumedQuota) // only part of the quota may have been seen
	}
	usual := w.Period()
	if w.stated.Window == 0 && !w.reset.rolled {
		usual = max(usual, time.Hour) // only part of a window has been seen
	}
	return l.HasRemaining && (overfull || w.stated.HasReset && l.Reset > 2*usual+time.Minute)
}

// An observation is one reply's count, placed in time and beside what came before it.
type observation struct {
	gate.Limit
	cost       float64          // that its request was charged
	spentSoFar float64          // the running total, with that
	atSend     gate.StateAtSend // what was known when that left
	sent, now  gate.Time
	tick       gate.Tick
	end        interval // of its window
	where      placement

	first, refused bool
	whole          bool // the quota lacks nothing but its own request
	covered        bool // the count had room for its request, which was thus no probe or test
	misled         bool // it was refused, though the model said that enough had come back
	penalty        bool // it was refused for far longer than the windows that have been seen
	shared         bool // others are known to spend the limit

	// Replicas that count apart answer in turn, so that the reset jumps back and forth.
	jumped    bool // the reset has lately come forward
	scattered bool // it has more than once, so replies cannot be compared

	beforeReset bool // it came well before the reset that its window first reported
	fell        bool // the count is below the last
	rose        bool // quota has returned since the request left, well before the reset
	followsLast bool // it opens a window soon after the last one ended

	lacks       float64 // of the quota
	shortfall   float64 // below what this client alone would have left
	overdraft   float64 // spent beyond a count of 0, as a bucket of tokens that are charged afterwards can be
	granted     float64 // all that the limit is known to have allowed, spent or not
	carriedOver float64 // missing from the count, and not explained by this window's spending

	// age is the least time that the oldest request in the count has counted, if all were
	// this client's. It is huge if the history cannot account for the count.
	age time.Duration
}

// fresh reports whether o is surely the first count since the quota came back.
func (o *observation) fresh() bool { return o.where == nextWindow && !o.beforeReset && !o.fell }

// place sets a reply's count beside what came before it.
func (w *window) place(c *gate.Charge, r *gate.Reply) observation {
	l := r.Limit
	o := observation{
		Limit: *l, cost: c.Amount, atSend: c.AtSend, sent: r.Sent.Time, now: r.At.Time, tick: r.At.Tick,
		where: nextWindow, first: w.heard.Tick == 0, refused: r.Refused, covered: c.AtSend.Granted-c.Serial > -gate.Epsilon,
	}
	o.spentSoFar, o.lacks, o.whole = c.Serial, w.quota-l.Remaining, !r.Refused && l.Remaining+c.Amount == w.quota
	o.misled = o.refused && o.covered && w.outlook.rate > 0
	o.end = resetInterval(l, o.sent, o.now, cmp.Or(l.Window, w.Period()))
	if o.first {
		return o
	}
	if w.outlook.resetMeansFull && l.Remaining == 0 && l.Unit != gate.UnitRequests && l.Quota == w.stated.Quota {
		// The time to fill shows the debt. Even with none to see, the count is not to be added to.
		o.overdraft = max(w.outlook.rate*(l.Reset+precision(l)).Seconds()-w.quota, gate.Epsilon)
	}
	// An absolute reset can seem a second later than it is, hence the margin.
	soon := o.now.Add(time.Second)
	o.where = w.reset.place(o.end, r.Sent.Tick)
	// A bucket's reset also comes forward, when a request turns out to cost less.
	if l.Unit == gate.UnitRequests && !w.classifier.mayBeBucket(l) {
		o.jumped, o.scattered = w.reset.jumps(o.now.Add(-2 * w.Period()))
	}
	o.jumped = o.jumped || o.where == nextWindow && o.end.late < w.reset.span.early
	o.penalty = o.refused && w.reset.rolled && l.Reset > 2*(w.Period()+precision(l))
	o.beforeReset = soon < w.reset.firstEarly
	o.fell = l.Remaining < w.stated.Remaining
	o.rose = o.where == sameWindow && soon < c.AtSend.Reset && l.Remaining > c.AtSend.Remaining && l.Quota == w.stated.Quota
	o.followsLast = o.where == nextWindow && !o.beforeReset && o.sent.Sub(w.reset.resume) < w.Period()/2
	return o
}
