package pacer

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"time"

	"github.com/ratepace/ratepace/internal/ledger"
)

// An account is a meter's dealings with the ledger. To the meter, the rest of
// the fleet's requests are its own, whose replies it never hears.
type account struct {
	id       string
	joined   bool    // the fields below match the ledger's
	taken    float64 // by the whole fleet, as last heard
	revision int64
	draws    int64
	noteID   int64

	peers     share     // the fleet's part against this process's, for an outage
	burst     float64   // what the others took between the last two exchanges
	contested time.Time // when another process was last seen to draw

	published time.Time // the meter's pause as the ledger knows it
	fresh     bool      // a reply has come since the last exchange
	least     float64   // the least count among such replies, in this window
	leastSent time.Time
	surprised bool // one fell further than the fleet can explain

	resumeTaken float64 // the fleet's total after the request whose reply gave reset.resume
}

// fairGap is the most that a burst is slowed by to let processes take turns.
const fairGap = 5 * time.Millisecond

// briefWindow is too short for a rise to show, or to spare time for a second draw.
const briefWindow = 3 * time.Second

func accountID(kind string, parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return kind + ":" + hex.EncodeToString(sum[:12])
}

// hear notes a count for the next exchange. It returns the part of the
// shortfall that is known not to be the fleet's: none, until the ledger says.
func (a *account) hear(remaining, shortfall float64, where placement, sent time.Time) float64 {
	if where == nextWindow || where == sameWindow && (!a.fresh || remaining <= a.least) {
		a.fresh, a.least, a.leastSent = true, remaining, sent
	}
	if !a.joined {
		return shortfall
	}
	a.surprised = a.surprised || shortfall > 2*a.burst
	return 0
}

// leaveFleet makes m treat the other processes as strangers.
func (m *meter) leaveFleet() {
	if m.fleet.joined {
		m.share = m.fleet.peers
	}
	m.fleet = account{id: m.fleet.id, peers: m.fleet.peers}
}

// entry reports to the ledger what m has learned.
func (m *meter) entry(rtt latency, now time.Time) ledger.Entry {
	a := &m.fleet
	if a.id == "" {
		k := m.key
		a.id = accountID("limit", k.model, k.name, k.unit, k.partition, k.window.String(), fmt.Sprint(k.quota))
	}
	m.advance(now)
	e := ledger.Entry{Account: a.id, Seen: a.taken, SeenNote: a.noteID, Pause: unpublished(m.pausedUntil, &a.published, now)}
	if a.joined || a.fresh || !m.counted {
		// If the ledger has lost the account, others may have spent some of this unheard.
		e.Left = max(m.left/a.peers.weight(), min(m.left, 1), 0)
	}
	if a.joined {
		e.Ceiling, e.Revision = a.taken+m.left, a.revision
	}
	if a.fresh {
		e.Note, e.NoteAge = encode(m.note(rtt, m.heard.time)), now.Sub(m.heard.time)
		e.HasAtMost, e.AtMost, e.AtMostAge = true, a.least, now.Sub(a.leastSent)
		if rate := m.refill.rate; rate > 0 {
			// Refills raise the ceiling all the time, so bring the count up to date instead.
			e.AtMost, e.AtMostAge = a.least+1+rate*e.AtMostAge.Seconds(), 0
		}
	}
	a.fresh, a.surprised = false, false
	return e
}

// addDraw adds to e a request for r's slot.
func (m *meter) addDraw(e *ledger.Entry, r *Request, strategy Strategy, rtt latency, now time.Time) {
	c := m.price(r)
	if c.amount == 0 {
		return
	}
	var v verdict
	m.judge(&v, r, strategy, rtt, now)
	e.Cost, e.Need = min(c.amount, m.quota), m.need(c)
	if m.refill.kind == bucket {
		e.Rate = m.refill.rate
	}
	e.Probe = m.fleet.joined && e.Need > m.available()+epsilon && !v.binding().active(now)
	if e.Probe && m.refill.rate == 0 && m.period() > briefWindow {
		// If another process has probed already, the gap below is out of date. Spending
		// a low count without one would hide the rise that shows a sliding window.
		e.Need = max(e.Need, m.quota/2)
	}
	if e.Gap = max(v.guide.until.Sub(m.lastSend), 0); v.courtesy.reason == ReasonSpacing && v.courtesy.until.Before(m.reset.resume) {
		e.Gap = max(v.courtesy.until.Sub(m.lastSend), 0)
	}
	if now.Sub(m.fleet.contested) < 2*m.period() {
		e.Gap = max(e.Gap, min(m.timeFor(c.amount)/4, fairGap))
	}
}

// reconcile brings m into line with the ledger's answer to e.
func (m *meter) reconcile(e ledger.Entry, b ledger.Balance, rtt *latency, took time.Duration, now moment) {
	a := &m.fleet
	m.advance(now.time)
	var n note
	noted := json.Unmarshal(b.Note, &n) == nil
	rtt.slowest = max(rtt.slowest, n.RoundTrip)
	last := now.time.Add(b.LastSlot)
	others := b.Taken - a.taken
	if !a.joined || others < -epsilon {
		others, m.share = min(b.Taken, m.quota), share{}
	} else {
		a.peers.observe(e.Cost, max(others, 0), m.quota)
	}
	if a.burst = max(others, 0); others > epsilon {
		// No word comes of their replies, so they count as in flight for a
		// round trip. That also frees the slots of a process that was killed.
		// A bucket loses nothing by a longer allowance, but a window does.
		flight := rtt.slowest*5/4 + 50*time.Millisecond
		if m.refill.kind == bucket {
			flight = rtt.transit()
		}
		m.spent += others
		m.owe(min(others, m.quota), last.Add(flight))
		m.lastSend = later(m.lastSend, last)
	}
	if b.Draws > a.draws+1 {
		a.contested = now.time
	}
	if b.Cut > 0 && a.joined && m.key.unit == unitRequests {
		m.share.observe(0, b.Cut, m.quota)
	} else if b.Cut > 0 && a.joined {
		m.scale.actual += b.Cut
	}
	if b.Revision != a.revision && !a.fresh {
		m.all, m.current = m.all[:0], m.current[:0] // they predate the cut
	}
	a.joined, a.taken, a.revision, a.draws, a.noteID = true, b.Taken, b.Revision, b.Draws, b.NoteID

	if at := now.time.Add(-b.NoteAge); noted && at.Sub(m.heard.time) > 2*took {
		m.adoptNote(n, at, 2*took, now)
	}
	m.left, m.suspect = b.Ceiling-b.Taken, 0
	if a.fresh && m.refill.rate == 0 { // a reply came during the exchange
		m.lower(a.least)
	}
	m.forgive(m.newest.time)
	m.raise(now.time)

	// A reply with a whole quota spent after it was from an earlier window, though
	// no one process saw the count rise. Its reset says nothing of this one.
	spanned := b.Taken-a.resumeTaken > m.quota-epsilon && m.refill.rate == 0
	if r := &m.reset; spanned && r.reported && last.Before(r.resume) {
		r.latest = later(r.latest, resetInterval(m.stated, m.heard.time, m.heard.time, m.period()).late)
		r.loosen(now.tick)
		a.resumeTaken = b.Taken
	}
}

// A note passes on what a meter knows besides its count. Its times are measured
// from when it was written. It is stored, so its fields must keep their names.
type note struct {
	Limit                        Limit
	Quota                        float64
	Counted                      bool
	Early, Late, Resume, Longest time.Duration
	RoundTrip                    time.Duration // the slowest of late
	Kind                         refillKind
	Rate                         float64
	TakenBefore                  float64 // the fleet's total when the window began
	ResumeTaken                  float64 // and after the request whose reply gave Resume
}

func encode[T note | []note](v T) []byte {
	data, _ := json.Marshal(v) // every number is finite
	return data
}

func (m *meter) note(rtt latency, at time.Time) note {
	r := &m.reset
	return note{
		Limit: m.stated, Quota: m.quota, Counted: m.counted, RoundTrip: rtt.slowest,
		Early: r.span.early.Sub(at), Late: r.span.late.Sub(at), Resume: r.resume.Sub(at), Longest: r.longest,
		Kind: m.refill.kind, Rate: m.refill.rate, TakenBefore: m.fleet.taken - (m.spent - m.refill.spentBefore),
		ResumeTaken: m.fleet.resumeTaken,
	}
}

// adoptNote takes on a note written at the given time, give or take blur.
func (m *meter) adoptNote(n note, at time.Time, blur time.Duration, now moment) {
	if m.concurrent() {
		m.observeConcurrency(n.Limit, now)
		return
	}
	first := m.heard.tick == 0
	m.stated, m.quota, m.counted, m.heard = n.Limit, n.Quota, n.Counted, moment{now.tick, at}
	r, end := &m.reset, interval{at.Add(n.Early), at.Add(n.Late)}
	r.reported, r.longest = n.Limit.HasReset, max(r.longest, n.Longest)
	resume := at.Add(n.Resume)
	if first || r.place(end, 0) == nextWindow {
		r.open(end, now)
		r.resume, m.fleet.resumeTaken = resume, n.ResumeTaken
		m.refill.spentBefore = m.spent - (m.fleet.taken - n.TakenBefore)
	} else if resume.Sub(r.resume) > blur {
		r.resume, m.fleet.resumeTaken = resume, n.ResumeTaken
	}
	r.latest = later(r.latest, r.resume)
	if n.Kind >= m.refill.kind {
		m.refill.kind, m.refill.rate, m.refill.until = n.Kind, n.Rate, end.late
	}
	if m.refill.kind == bucket {
		m.refill.until = never
	}
}
