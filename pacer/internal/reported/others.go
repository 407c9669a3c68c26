package reported

import (
	"cmp"
	"math"
	"time"

	"github.com/ratepace/ratepace/pacer/internal/gate"
)

// This file is for a caller that knows what others spend of a Meter's limit, and what
// their replies said. To the Meter their requests are its own, whose replies it never hears.

// others is what a Meter has been told of them.
type others struct {
	share         share   // their part against this client's, for when it is no longer told
	spentAtResume float64 // the count's total after the request whose reply gave reset.resume
}

// weight is how many requests are made in all for each of this client's.
func (o *others) weight() float64 {
	if o == nil {
		return 1
	}
	return o.share.weight()
}

// News is what a [Meter] is told of all who spend its limit.
type News struct {
	Left        float64   // for all of them together
	Own, Others float64   // spent since the last News
	Last        gate.Time // when the last of the others' requests was sent
	Strangers   float64   // found to have been spent by somebody who tells nobody
	Lowered     bool      // Left has been lowered since the counts that the Meter has heard

	Latest    Told // from the latest reply to any of them; its State may be nil
	RoundTrip *gate.Latency
}

// Tell brings m into line with n. From then until [Meter.Alone], m expects to be told.
func (m *Meter) Tell(n *News, now gate.Moment) {
	m.advance(now.Time)
	first, own := m.others == nil, m.left
	if first {
		own /= m.share.weight()
		m.others, m.share = &others{spentAtResume: m.spent}, share{}
	} else {
		m.others.share.observe(n.Own, n.Others, m.quota)
	}
	if n.Others > gate.Epsilon {
		// No word comes of their replies, so they count as in flight for a round trip.
		// That also frees the slots of a process that was killed.
		flight := n.RoundTrip.Slowest()*5/4 + 50*time.Millisecond
		if m.outlook.resetMeansFull {
			flight = n.RoundTrip.Transit() // a bucket loses nothing by a longer allowance, but a window does
		}
		m.spent += n.Others
		unanswered := min(n.Others, m.quota)
		if s := &n.Latest; first && s.State != nil && m.Counts() == 0 { // Others is then all that they have ever spent
			unanswered = min(unanswered, max(s.Taken-s.Answered, 0))
		}
		m.owe(unanswered, n.Last.Add(flight))
		m.lastSend = max(m.lastSend, n.Last)
	}
	switch {
	case first:
	case m.stated.Unit != gate.UnitRequests:
		m.price.Add(n.Strangers)
	default:
		m.share.observe(n.Others, n.Strangers, m.quota) // m paces all who tell it, so their spending is its own
	}
	if n.Lowered {
		m.counts = nil
	}
	// If nobody has sent a request since m's last reply, as after an outage, n is the older news.
	stale := first && m.newest.Time > n.Last
	if s := &n.Latest; s.State != nil && s.At.Sub(m.heard.Time) > s.Blur {
		m.Restore(s, now)
	}
	m.left, m.suspect = n.Left, 0
	if stale {
		m.left = max(m.left, own)
	}
	m.unheard.DropBefore(m.newest.Time)
	m.raise()

	// A reply with a whole quota spent after it was from an earlier window, though
	// nobody saw the count rise. Its reset says nothing of this one.
	spanned := m.spent-m.others.spentAtResume > m.quota-gate.Epsilon && m.outlook.rate == 0
	if r := &m.reset; spanned && m.stated.HasReset && n.Last < r.resume {
		r.latest = max(r.latest, resetInterval(&m.stated, m.heard.Time, m.heard.Time, 0).late)
		r.countRose(now.Tick)
		m.others.spentAtResume = m.spent
	}
}

// Alone has m go back to finding out from its counts what others spend.
func (m *Meter) Alone() {
	if m.others != nil {
		m.share, m.others = m.others.share, nil
	}
}

// Counts is how many replies have had a count.
func (m *Meter) Counts() int { return m.movement.counts }

// Left returns what may be spent, and this client's part of that if others may have spent unheard.
func (m *Meter) Left(now gate.Time) (left, own float64) {
	m.advance(now)
	return m.left, max(m.left/m.others.weight()/m.share.weight(), min(m.left, 1), 0)
}

// AtMost returns a bound on what was left at some time, from the latest replies.
func (m *Meter) AtMost(now gate.Time) (left float64, at gate.Time) {
	left, at = m.stated.Remaining, m.asked
	if len(m.counts) > 0 {
		left = max(min(left, m.counts[0].remaining), 0)
	}
	if rate := m.outlook.rate; rate > 0 {
		return left + 1 + rate*now.Sub(at).Seconds(), now
	}
	return left, at
}

// Terms are those on which a request may go, for whoever hands out the quota.
type Terms struct {
	Cost float64
	Need float64       // that must be left for m's verdict to stand, whatever others have spent meanwhile
	Rate float64       // at which quota returns without end
	Gap  time.Duration // after the last request of any client
}

// Terms returns the terms for d.
func (m *Meter) Terms(d *gate.Demand, now gate.Time) (t Terms) {
	c := m.charge(d)
	if c.Amount == 0 || m.movement.stuck() {
		return t
	}
	t.Cost, t.Need = min(c.Amount, m.quota), m.need(&c, d)
	if m.outlook.resetMeansFull {
		t.Rate = m.outlook.rate
	}
	const briefWindow = 3 * time.Second // too short for a rise in the count to show
	if t.Need > m.available()+gate.Epsilon && m.outlook.rate == 0 && m.Period() > briefWindow {
		// If another client has probed already, the gap below is out of date. Spending
		// a low count without one would hide the rise that shows a sliding window.
		t.Need = max(t.Need, m.quota/2)
	}
	if spaced := m.Check(d, now)[gate.Spacing].Until; spaced < m.reset.resume {
		t.Gap = max(spaced.Sub(m.lastSend), 0)
	}
	// Going unspaced rests on a count that the others may have run down since.
	f := m.forecast(c.Amount, m.available(), d)
	if left := f.left; f.rate == 0 && left > f.tail+1 && d.Patience > maxProbeGap {
		f.left = f.tail
		if d.Strategy == gate.Balanced && f.spreads(0, d.Complete) {
			t.Need = max(t.Need, (f.tail+1)*c.Amount+d.Reserve*m.quota)
		}
	}
	return t
}

// A State is what replies have taught a [Meter] of its limit, besides the count. Its times are
// from the moment that it describes. The ledger stores it under these fields' names.
type State struct {
	Limit gate.Limit
	Quota float64

	Early, Late, Resume time.Duration // of the reset
	Longest             time.Duration
	Kind                Model
	Rate                float64
	Stuck               bool `json:",omitempty"` // the count has stayed where it is under served calls

	// What all had spent when the window began, and after the request whose reply gave Resume.
	TakenBefore, ResumeTaken float64

	Answered float64       `json:",omitempty"` // the part of what all had spent that the counts reflect
	Age      time.Duration `json:",omitempty"` // of the latest reply
	Factor   float64       `json:",omitempty"` // by which estimates are corrected; zero if none has been
}

// A Model names a refill model in a [State]. The ledger stores these numbers, and other
// releases may write a 1, which is ignored. A higher number takes more evidence, and so displaces a lower.
type Model int

// The values of [Model].
const (
	ModelFixed   Model = 0
	ModelSliding Model = 2
	ModelBucket  Model = 3
)

// kind tells the models apart by their outlooks.
func (o *outlook) kind() Model {
	switch {
	case o.resetMeansFull:
		return ModelBucket
	case o.slides:
		return ModelSliding
	}
	return ModelFixed
}

// Heard is when the latest reply came.
func (m *Meter) Heard() gate.Time { return m.heard.Time }

// State returns what m knows, as of a time when all had spent so much.
func (m *Meter) State(at gate.Time, taken float64) State {
	r := &m.reset
	s := State{
		Limit: m.stated, Quota: m.quota, Early: r.span.early.Sub(at), Late: r.span.late.Sub(at), Resume: r.resume.Sub(at), Longest: r.longest,
		Kind: m.outlook.kind(), Rate: m.outlook.rate, Stuck: m.movement.stuck(), TakenBefore: taken - m.spent + m.spentBefore, ResumeTaken: taken,
		Answered: taken - m.unanswered(), Age: at.Sub(m.heard.Time), Factor: m.price.Measured(),
	}
	if u, ok := m.model.(*untimed); ok {
		s.Longest = u.length
	}
	if m.others != nil {
		s.ResumeTaken -= m.spent - m.others.spentAtResume
	}
	return s
}

// Told is another Meter's [State].
type Told struct {
	*State
	At    gate.Time     // that it describes
	Blur  time.Duration // how far that may be off
	Taken float64       // by all, so far
}

// Restore takes on what another Meter learned.
func (m *Meter) Restore(s *Told, now gate.Moment) {
	first, resume := m.heard.Tick == 0, s.At.Add(s.Resume)
	if math.IsInf(m.left, -1) {
		m.left, m.lastSend = s.Quota, max(m.lastSend, s.At) // until m is told the count
	}
	heard := s.At.Add(-s.Age)
	m.stated, m.quota, m.heard, m.asked = s.Limit, s.Quota, gate.Moment{Tick: now.Tick, Time: heard}, heard
	m.price.Assume(s.Factor)
	r, end := &m.reset, interval{s.At.Add(s.Early), s.At.Add(s.Late)}
	r.longest, r.lastEarly = max(r.longest, s.Longest), end.early
	opens := first || r.place(end, 0) == nextWindow
	if opens {
		r.open(end, now)
		m.spentBefore = m.spent - s.Taken + s.TakenBefore
	}
	if opens || resume.Sub(r.resume) > s.Blur {
		r.resume = resume
		if m.others != nil {
			m.others.spentAtResume = m.spent - s.Taken + s.ResumeTaken
		}
	}
	r.latest = max(r.latest, r.resume)
	if s.Stuck {
		m.movement.still = max(m.movement.still, stillReplies)
	}

	// Another's model is taken if it rests on more evidence, and none here is against it.
	switch c := &m.classifier; {
	case !s.Limit.HasReset:
		u, ok := m.model.(*untimed)
		if !ok || opens {
			u = new(untimed)
		}
		m.model, u.length, u.oldest = u, s.Longest, resume.Add(-cmp.Or(s.Longest, presumedWindow))
	case s.Kind < m.outlook.kind():
	case s.Kind == ModelBucket && !c.bucketRuledOut && c.bucketSetbacks.count == 0:
		m.model = &bucket{s.Rate}
	case s.Kind == ModelSliding && c.slidingSetbacks.count == 0:
		m.model, c.windowsWithoutSign = &sliding{rate: s.Rate, until: end.late}, 0
	}
	m.setModel(m.model)
}
